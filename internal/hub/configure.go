package hub

import (
	"context"
	"slices"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/repository"
)

// Configure takes in the administrator's file at the start. It removes nothing. An entry that the file had
// at the last start too stays as the hub has it, so that a restart undoes no later change, such as a mask.
func (h *Hub) Configure(ctx context.Context, file config.Definitions, slots Slots) error {
	present, _ := h.Definitions()
	files := repository.NewFacts[string](h.server.Repo, h.Name, "config")
	before := config.Empty()
	text, err := files.Get(ctx, "last")
	if err == nil && text != "" {
		before, err = config.Read([]byte(text))
	}
	if err == nil {
		file, err = file.Restored(present)
	}
	if err != nil {
		return err
	}
	edited := before.Changes(file)
	taken := file
	for _, c := range present.Changes(file) {
		if c.Action == "remove" && c.Kind == config.Channels {
			h.server.Log.Warn("the channel " + c.Name +
				" is not in --config, and goes on. To remove it, run millrace drop " + c.Name)
		} else if c.Action == "change" &&
			!slices.ContainsFunc(edited, func(e config.Change) bool { return e.Kind == c.Kind && e.Name == c.Name }) {
			taken = taken.Without(c.Kind, c.Name)
			h.server.Log.Warn(c.Name + " has been changed in the hub since --config gave it, and stays so. " +
				"To undo that, run millrace import with the file")
		}
	}
	plan, err := h.Apply(ctx, Edit{
		Author: "--config",
		Local:  true,
		Slots:  slots,
		Next:   func(was config.Definitions) config.Definitions { return was.With(taken) },
	})
	if err != nil {
		return err
	}
	for _, note := range plan.Notes {
		h.log.Warn("--config: " + note)
	}
	for _, b := range plan.Breaks {
		h.log.Warn("--config breaks the view " + b.View + ": " + b.Cause)
	}
	return files.Put(ctx, "last", string(file.Text()))
}
