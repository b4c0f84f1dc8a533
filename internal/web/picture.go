package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/hub"
)

// picture is a topology from left to right, with locations and channels in alternate columns.
type picture struct {
	Width, Height int
	Boxes         []*box
	Arrows        []*arrow
	Channels      int
}

type box struct {
	Name, Note string
	Channel    bool
	Tone       tone
	X, Y       int

	column int
	in     []*arrow
}

type arrow struct {
	health
	Lag, Path string
	Both      bool
	// X and Y are the middle of its label.
	X, Y int

	from, to *box
}

const boxWidth, boxHeight, columnStep, rowStep, margin = 140, 52, 340, 68, 4

// Short fits a box.
func (b *box) Short() string {
	const most = 15
	if len(b.Name) > most {
		return b.Name[:most-1] + "…"
	}
	return b.Name
}

func draw(channels []*channel, locations []location) picture {
	p := picture{Channels: len(channels)}
	places := map[string]*box{}
	place := func(name string) *box {
		if places[name] == nil {
			places[name] = &box{Name: name}
			if at := slices.IndexFunc(locations, func(l location) bool { return l.Name == name }); at >= 0 {
				places[name].Note = locations[at].Driver.Title
				if locations[at].Agent != "" {
					places[name].Note, _, _ = strings.Cut(places[name].Note, " or ")
					places[name].Note += " · agent"
				}
			}
			p.Boxes = append(p.Boxes, places[name])
		}
		return places[name]
	}
	link := func(from, to *box, jobs ...hub.Job) {
		a := &arrow{from: from, to: to, health: health{Tone: good}} // a change log needs no capture
		for _, j := range jobs {
			if h := healthOf(j); h.compare(a.health) >= 0 {
				a.Lag = lag(j.Lag)
				a.health = h
				a.Word = strings.ToLower(h.Word)
			}
		}
		p.Arrows = append(p.Arrows, a)
		to.in = append(to.in, a)
	}
	// By name, so that nothing moves when a state changes.
	for _, c := range slices.SortedFunc(slices.Values(channels), func(a, b *channel) int {
		return cmp.Compare(a.Name, b.Name)
	}) {
		b := &box{Name: c.Name, Channel: true, Tone: c.Health.Tone, Note: rate(c.Rate) + " rows/s", column: 1}
		p.Boxes = append(p.Boxes, b)
		for _, from := range c.Sources {
			// A site has one arrow, for both ways.
			link(place(from), b, slices.DeleteFunc(slices.Clone(c.Jobs), func(j hub.Job) bool {
				reads := (j.Kind == hub.Capture || j.Kind == hub.Activate) && (j.From == "" || j.From == from)
				return !reads && (!c.Between || j.Kind != hub.Integrate || j.Location != from)
			})...)
			p.Arrows[len(p.Arrows)-1].Both = c.Between
		}
		for i := 0; i < len(c.To) && !c.Between; i++ {
			link(b, place(c.To[i]),
				slices.DeleteFunc(c.Of(hub.Integrate), func(j hub.Job) bool { return j.Location != c.To[i] })...)
		}
	}
	p.arrange()
	p.connect()
	return p
}

// arrange puts each box right of those that lead to it, but for the arrow that closes a ring, and level with them where
// there is room.
func (p *picture) arrange() {
	seen := map[*box]bool{}
	done := map[*box]bool{}
	var rank func(b *box)
	rank = func(b *box) {
		seen[b] = true
		for _, a := range b.in {
			if !seen[a.from] {
				rank(a.from)
			}
			if done[a.from] {
				b.column = max(b.column, a.from.column+1)
			}
		}
		done[b] = true
	}
	for _, b := range slices.Backward(p.Boxes) {
		rank(b)
	}
	slices.SortStableFunc(p.Boxes, func(a, b *box) int { return a.column - b.column })
	// Each box gets a band as high as all that it leads to.
	rows := 0
	placed := map[*box]bool{}
	var lay func(b *box)
	lay = func(b *box) {
		first := rows
		placed[b] = true
		for _, a := range p.Arrows {
			if a.from == b && !placed[a.to] && a.to.column > b.column {
				lay(a.to)
			}
		}
		rows = max(rows, first+1)
		b.X, b.Y = margin+b.column*columnStep, margin+(first+rows-1)*rowStep/2
		p.Width = max(p.Width, b.X+boxWidth+margin)
		p.Height = max(p.Height, b.Y+boxHeight+margin)
	}
	for _, b := range p.Boxes {
		if !placed[b] {
			lay(b)
		}
	}
}

func (p *picture) connect() {
	// An arrow bends at one end, and has its label on the level part.
	const bend, label = 52, 80
	curve := func(x, y1, y2 int) string {
		return fmt.Sprintf("C%d %d %d %d %d %d", x+bend/2, y1, x+bend/2, y2, x+bend, y2)
	}
	for _, a := range p.Arrows {
		x1 := a.from.X + boxWidth
		y1 := a.from.Y + boxHeight/2
		x2 := a.to.X - 2
		y2 := a.to.Y + boxHeight/2
		switch fans := slices.ContainsFunc(p.Arrows, func(other *arrow) bool {
			return other != a && other.from == a.from
		}); {
		case x2 <= x1:
		case y1 == y2 && !fans || len(a.to.in) > 1 && fans:
			mid := (x1 + x2) / 2
			a.X = mid
			a.Y = (y1 + y2) / 2
			a.Path = fmt.Sprintf("M%d %dC%d %[2]d %[3]d %d %d %[4]d", x1, y1, mid, y2, x2)
			continue
		case len(a.to.in) > 1:
			a.Path = fmt.Sprintf("M%d %dH%d%sH%d", x1, y1, x2-bend-8, curve(x2-bend-8, y1, y2), x2)
			a.X = x1 + label - 8
			a.Y = y1
			continue
		default:
			a.Path = fmt.Sprintf("M%d %d%sH%d", x1, y1, curve(x1, y1, y2), x2)
			a.X = x2 - label
			a.Y = y2
			continue
		}
		// The way back runs below all else.
		x1 = a.from.X + boxWidth/2
		x2 = a.to.X + boxWidth/2
		a.Y = p.Height + rowStep/4
		a.X = (x1 + x2) / 2
		a.Path = fmt.Sprintf("M%d %dV%dH%dV%d", x1, a.from.Y+boxHeight, a.Y, x2, a.to.Y+boxHeight+2)
		p.Height += rowStep / 2
	}
}
