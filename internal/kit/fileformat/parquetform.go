package fileformat

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"maps"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/fit"
	"github.com/millrace/millrace/internal/logical"
)

// ParquetDigits is the most digits of a decimal that Parquet's readers take.
const ParquetDigits = 38

var parquetDecimals = fit.DecimalLimits{Size: ParquetDigits, Scale: ParquetDigits}

// ParquetForm is what the values of a column with a Logical type have decided about its type in Parquet. The zero form
// is that of a column without values.
type ParquetForm struct {
	// Needs is what its decimals need, and ChosenFor what they needed when their scale was chosen.
	Needs     digitCounts `json:"needs,omitzero"`
	ChosenFor digitCounts `json:"chosen_for,omitzero"`
	// Portable, unless it is empty, tells why the column has its portable text: JSON, digits, or EWKB.
	Portable string `json:"portable,omitempty"`
	// ISOIntervals means that its intervals are text, as Parquet's own have no sign and count milliseconds.
	ISOIntervals bool `json:"iso_intervals,omitempty"`
	// SRID is that of all its geometries, if it HasSRID.
	SRID    uint32 `json:"srid,omitempty"`
	HasSRID bool   `json:"has_srid,omitempty"`
}

// digitCounts is fit.Digits as it is stored.
type digitCounts struct {
	Whole int `json:"whole"`
	Scale int `json:"scale"`
}

// ParquetForms has the forms of a table's columns by name. It is never changed once it is shared.
type ParquetForms map[string]ParquetForm

// Widened returns forms that hold the rows of a batch too.
func (forms ParquetForms) Widened(b *change.Batch) ParquetForms {
	next, _ := forms.widened(b, false)
	return next
}

// Admit is Widened for changes. It refuses a value for which a decimal or a nested column would have to become text.
func (forms ParquetForms) Admit(b *change.Batch) (ParquetForms, error) { return forms.widened(b, true) }

func (forms ParquetForms) widened(b *change.Batch, refuse bool) (ParquetForms, error) {
	next := ParquetForms{}
	maps.Copy(next, forms)
	for col, c := range b.Table.Columns {
		form, known := forms[c.Name]
		if c.Logical == nil || c.Logical.Kind == change.Enum || form.Portable != "" {
			continue
		}
		for row := 0; row < b.Len() && form.Portable == ""; row++ {
			if _, cell := b.Cell(row, col); cell != nil {
				form.Portable = form.add(c.Logical, cell)
			}
			if refuse && form.Portable != "" && c.Logical.Kind != change.Geometry {
				return nil, Unfit(b, row, col, form.Portable)
			}
		}
		if !known || !form.holdsDecimals(c.Logical) {
			form.ChosenFor = form.Needs
		}
		if known || form != (ParquetForm{}) {
			next[c.Name] = form
		}
	}
	return next, nil
}

// FormOfNumbers returns the form that holds every value of an integer or decimal type.
func FormOfNumbers(t change.Type) ParquetForm {
	digits := digitCounts(fit.DigitsOfType(t))
	return ParquetForm{Needs: digits, ChosenFor: digits}
}

// With returns forms in which a column with a Logical type also holds the values of an earlier form. Its decimals keep
// that form's scale if they can.
func (forms ParquetForms) With(c change.Column, earlier ParquetForm) ParquetForms {
	form := forms[c.Name]
	form.Needs = digitCounts(fit.Digits(form.Needs).With(fit.Digits(earlier.Needs)))
	form.Portable = cmp.Or(earlier.Portable, form.Portable)
	if form.Portable == "" && form.Needs.Whole+form.Needs.Scale > ParquetDigits {
		form.Portable = tooManyDigits
	}
	form.ChosenFor = earlier.ChosenFor
	if !form.holdsDecimals(c.Logical) {
		form.ChosenFor = form.Needs
	}
	next := ParquetForms{}
	maps.Copy(next, forms)
	next[c.Name] = form
	return next
}

const tooManyDigits = "needs over 38 digits together with the column's other values, which no decimal of Parquet has"

// add widens the form for a cell. It returns why no type of Parquet's holds the cell, or "".
func (f *ParquetForm) add(t *change.Logical, cell []byte) string {
	switch {
	case t.Kind == change.Geometry:
		return f.addGeometry(cell)
	case !t.Kind.Nested():
		return f.addScalar(t, cell)
	case logical.IsFlat(t, cell) && t.Element.Kind != change.Decimal && !t.Element.Kind.Dated():
		return ""
	}
	if elements, ok := logical.AppendElements(make([][]byte, 0, 16), t, cell); ok {
		return f.addElements(t.Element, elements)
	}
	v, err := logical.Parse(t, cell)
	if err != nil {
		return "" // the writer refuses it
	}
	return f.addValue(t, v)
}

func (f *ParquetForm) addElements(t *change.Logical, elements [][]byte) string {
	for _, element := range elements {
		if element == nil {
			continue
		}
		if reason := f.addScalar(t, element); reason != "" {
			return reason
		}
	}
	return ""
}

func (f *ParquetForm) addValue(t *change.Logical, v logical.Value) string {
	switch {
	case v.IsNull():
		return ""
	case !v.Kind.Nested():
		return f.addScalar(t, v.Text)
	case v.Kind == change.List:
		if err := logical.CheckRegular(t, v); err != nil {
			return err.Error()
		}
	}
	for i, item := range v.Items {
		if reason := f.addValue(logical.ItemType(t, i, item), item); reason != "" {
			return reason
		}
	}
	return ""
}

func (f *ParquetForm) addScalar(t *change.Logical, text []byte) string {
	switch {
	case t.Kind == change.Decimal:
		return f.addDecimal(t.Type, text)
	case t.Kind == change.Interval && !f.ISOIntervals:
		_, exact := appendParquetInterval(make([]byte, 0, 12), text)
		f.ISOIntervals = !exact
	case t.Kind.Dated():
		if !holdsMoment(t.Type, text) {
			return "has a date that " + noMoment
		}
	}
	return ""
}

func (f *ParquetForm) addDecimal(t change.Type, text []byte) string {
	if bytes.HasSuffix(text, []byte("N")) || bytes.HasSuffix(text, []byte("y")) {
		return "has a NaN or an infinity, which no decimal of Parquet holds"
	}
	if parquetDecimals.Holds(t) {
		return ""
	}
	needs := fit.Digits(f.Needs).With(fit.DigitsOf(text))
	if needs.Whole+needs.Scale > ParquetDigits {
		return tooManyDigits
	}
	f.Needs = digitCounts(needs)
	return ""
}

func (f *ParquetForm) addGeometry(text []byte) string {
	g, err := logical.ParseGeometry(text)
	if err != nil {
		return err.Error()
	}
	// ISO's codes from 2000 on have a measure, and the shapes after the collection are curves and surfaces.
	const firstMeasured, collection = 2000, 7
	if code := binary.LittleEndian.Uint32(g.WKB[1:]); code >= firstMeasured || code%1000 > collection {
		return "has a geometry with curves or measures, which GeoParquet lacks"
	}
	if f.HasSRID && f.SRID != g.SRID {
		return "has geometries of several SRIDs, and a column of GeoParquet has one"
	}
	f.SRID = g.SRID
	f.HasSRID = true
	return ""
}

// holdsDecimals reports whether the decimal types that were chosen still have the digits that are needed.
func (f *ParquetForm) holdsDecimals(t *change.Logical) bool {
	holds := true
	t.MapLeaves(func(leaf change.Logical) change.Logical {
		if leaf.Kind == change.Decimal && !parquetDecimals.Holds(leaf.Type) {
			chosen, exists := parquetDecimals.Choose(fit.Digits(f.ChosenFor), leaf.Type)
			holds = holds && exists && fit.Digits(f.Needs).In(chosen)
		}
		return leaf
	})
	return holds
}

// Stored returns the type that a column is written as. Its leaves are types that Parquet has.
func (forms ParquetForms) Stored(c change.Column) *change.Logical {
	if c.Logical == nil {
		return &change.Logical{Type: inParquet(c.Type)}
	}
	form := forms[c.Name]
	fitted, ok := parquetDecimals.Fitted(c.Logical.In(change.PortableSyntax), fit.Digits(form.ChosenFor))
	switch kind := c.Logical.Kind; {
	case ok && form.Portable == "":
	case kind.Nested() || kind == change.Geometry:
		return &change.Logical{Type: fit.PortableType(c.Logical)}
	default:
		return &change.Logical{Type: change.Type{Kind: change.Text}}
	}
	return fitted.MapLeaves(func(leaf change.Logical) change.Logical {
		isOwn := leaf.Kind == change.Interval && !form.ISOIntervals || c.Logical.Kind == change.Geometry
		if isOwn {
			return leaf
		}
		return change.Logical{Type: inParquet(fit.PortableType(&leaf))}
	})
}

// Digest is equal for two tables only if their columns with Logical types are written alike. It is empty if there are
// none.
func (forms ParquetForms) Digest(columns ...change.Column) string {
	var parts []string
	for _, c := range columns {
		if c.Logical != nil {
			text, _ := json.Marshal([]any{c.Name, forms.Stored(c), forms[c.Name].SRID}) // it has plain fields
			parts = append(parts, string(text))
		}
	}
	if parts == nil {
		return ""
	}
	return change.Digest(parts...)
}

// Loss tells why a column is not written as its Logical type, or returns "". The reason follows the column's name.
func (forms ParquetForms) Loss(c change.Column) string {
	switch form := forms[c.Name]; {
	case c.Logical == nil:
		return ""
	case form.Portable == "" && form.ISOIntervals:
		return "has an interval that is negative, finer than a millisecond or too long for Parquet's"
	default:
		return form.Portable
	}
}

// IsText reports whether a column is written as text, or as JSON in place of a nested type.
func (forms ParquetForms) IsText(c change.Column) bool {
	kind := forms.Stored(c).Kind
	return kind == change.Text || kind == change.JSON && c.Logical != nil
}

// appendParquetInterval appends the twelve bytes of Parquet's INTERVAL, and reports whether they are exact.
func appendParquetInterval(dst, text []byte) (_ []byte, exact bool) {
	interval, err := logical.ParseInterval(text)
	parts := []int64{int64(interval.Months), int64(interval.Days), interval.Micros / 1000}
	for _, part := range parts {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(part))
	}
	return dst, err == nil && interval.Micros%1000 == 0 && slices.Min(parts) >= 0 && slices.Max(parts) <= math.MaxUint32
}

// holdsMoment reports whether Parquet's type for a date or a timestamp holds a value.
func holdsMoment(t change.Type, text []byte) bool {
	at, ok := ParseMoment(text)
	if t.Kind == change.Date {
		return ok && at.Unix()/(Day/Second) < math.MaxInt32
	}
	_, nanos := parquetUnit(t)
	_, fits := Ticks(at, nanos)
	return ok && fits
}
