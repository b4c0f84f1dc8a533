package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/millrace/millrace/internal/change"
)

// reportEvery spaces the lines about work that goes on.
const reportEvery = 5 * time.Second

// console shows logs and progress on standard error: bars on a terminal, and
// plain lines elsewhere. It implements pump.Progress and slog.Handler.
type console struct {
	log       *slog.Logger
	following bool
	// json, unless it is nil, writes the lines.
	json slog.Handler

	mu       sync.Mutex
	out      io.Writer
	terminal bool
	// bars exists while a copy runs on a terminal.
	bars        *mpb.Progress
	copies      map[change.Name]*copyProgress
	applied     change.Counts
	reportedAt  time.Time
	reportTimer *time.Timer
}

type copyProgress struct {
	bar                 *mpb.Bar
	started, reportedAt time.Time
	rows, estimate      int64
}

func newConsole(out io.Writer) *console {
	c := &console{out: out, copies: map[change.Name]*copyProgress{}, reportedAt: time.Now()}
	if f, ok := out.(*os.File); ok {
		c.terminal = term.IsTerminal(int(f.Fd()))
	}
	c.log = slog.New(c)
	return c
}

// useJSON makes each line an object, with its time in full. It is called before the first.
func (c *console) useJSON() {
	c.json = slog.NewJSONHandler(c.out, nil)
	c.terminal = false
}

func (c *console) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (c *console) WithAttrs([]slog.Attr) slog.Handler               { return c }
func (c *console) WithGroup(string) slog.Handler                    { return c }

func (c *console) Handle(ctx context.Context, r slog.Record) error {
	if c.json != nil {
		return c.json.Handle(ctx, r)
	}
	line := r.Message
	if r.Level >= slog.LevelError {
		line = "error: " + line
	} else if r.Level >= slog.LevelWarn {
		line = "warning: " + line
	}
	r.Attrs(func(a slog.Attr) bool {
		if a.Value.Kind() != slog.KindGroup { // a group repeats for machines what the message says
			line += " " + a.String()
		}
		return true
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.print(line)
	return nil
}

// print writes a line, above the bars if there are any. The lock is held.
func (c *console) print(line string) {
	if c.json != nil {
		c.log.Info(line)
		return
	}
	out := c.out
	if c.bars != nil {
		out = c.bars
	}
	_, _ = io.WriteString(out, time.Now().Format(time.TimeOnly)+" "+escapeControls(line)+"\n")
}

func (c *console) Copying(table change.Name, estimate int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.copyOf(table)
	p.estimate = estimate
	if !c.terminal {
		return
	}
	if c.bars == nil {
		c.bars = mpb.New(mpb.WithOutput(c.out), mpb.WithWidth(30))
	}
	// The total is set apart, so that reaching the estimate does not end the bar.
	p.bar = c.bars.New(0, mpb.BarStyle(), mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.Name(escapeControls(table.String()), decor.WCSyncSpaceR)),
		mpb.AppendDecorators(decor.Any(func(s decor.Statistics) string {
			return formatProgress(s.Current, estimate, time.Since(p.started))
		})))
	p.bar.SetTotal(max(estimate, 1), false)
}

// copyOf allows for a worker that reports rows before another announces the table.
func (c *console) copyOf(table change.Name) *copyProgress {
	if c.copies[table] == nil {
		c.copies[table] = &copyProgress{started: time.Now(), reportedAt: time.Now()}
	}
	return c.copies[table]
}

// formatProgress tells how far a copy is, how fast it goes and how long it may yet take.
func formatProgress(rows, estimate int64, took time.Duration) string {
	rate := float64(rows) / max(took.Seconds(), 0.001)
	text := fmt.Sprintf("%d rows, %.0f rows/s", rows, rate)
	if rows > 0 && rows < estimate {
		text += fmt.Sprintf(", %s left", time.Duration(float64(estimate-rows)/rate+1)*time.Second)
	}
	return text
}

func (c *console) Copied(table change.Name, rows int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.copyOf(table)
	p.rows += rows
	if p.bar != nil {
		p.bar.SetTotal(max(p.estimate, p.rows, 1), false)
		p.bar.SetCurrent(p.rows)
	} else if time.Since(p.reportedAt) >= reportEvery {
		p.reportedAt = time.Now()
		c.print(fmt.Sprintf("copying %s: %s", table, formatProgress(p.rows, p.estimate, time.Since(p.started))))
	}
}

func (c *console) Loaded(table change.Name, whole bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.copies[table]
	if p == nil {
		return
	}
	delete(c.copies, table)
	if whole {
		c.print(fmt.Sprintf("copied %s: %s in %s", table, change.RowCount(p.rows),
			time.Since(p.started).Round(10*time.Millisecond)))
	}
	if p.bar != nil {
		p.bar.Abort(true)
	}
}

func (c *console) Applied(counts change.Counts) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.applied.Add(counts)
	if c.reportTimer == nil && c.applied != (change.Counts{}) {
		c.reportTimer = time.AfterFunc(time.Until(c.reportedAt.Add(reportEvery)), func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.reportTimer != nil {
				c.reportApplied()
			}
		})
	}
}

func (c *console) reportApplied() {
	if n := c.applied; n.Inserted+n.Updated+n.Deleted > 0 {
		c.print(fmt.Sprintf("applied %d inserts, %d updates, %d deletes", n.Inserted, n.Updated, n.Deleted))
	}
	c.applied = change.Counts{}
	c.reportedAt = time.Now()
	c.reportTimer = nil
}

func (c *console) CaughtUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endBars()
	if c.following {
		c.print("caught up; following changes until interrupted")
	}
}

func (c *console) endBars() {
	for _, p := range c.copies {
		if p.bar != nil {
			p.bar.Abort(true)
		}
	}
	clear(c.copies)
	if c.bars != nil {
		c.bars.Wait()
		c.bars = nil
	}
}

// close ends the bars and what waits to be told, before a result is printed.
func (c *console) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endBars()
	if c.reportTimer != nil {
		c.reportTimer.Stop()
		c.reportTimer = nil
	}
}
