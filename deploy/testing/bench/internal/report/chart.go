package report

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// Panel is a group of bars on one scale. A trial named "TITLE: NAME" is a bar of it.
type Panel struct {
	Title string
	Unit  string
	Bytes float64 // in one unit
}

const (
	chartWidth = 720
	labelWidth = 230
	barsWidth  = 410
	lineHeight = 26

	chartStyle = `<style>
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600 } .ground { fill: #fff } .other { fill: #afb8c1 } .ours { fill: #0969da } line { stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .ground { fill: #0d1117 } .other { fill: #484f58 } .ours { fill: #4493f8 } line { stroke: #e6edf3 }
}
</style>`
)

// Chart is an SVG image of the median rates, with a line from the least to the most.
func (s Sheet) Chart(panels ...Panel) string {
	var body strings.Builder
	y := 0
	for _, p := range panels {
		var names []string
		var rates []series
		for _, runs := range s.trials() {
			if name, ok := strings.CutPrefix(runs[0].Trial, p.Title+": "); ok {
				names, rates = append(names, name), append(rates, seriesOf(runs, func(c Cost) float64 { return c.Rate() / p.Bytes }))
			}
		}
		if len(names) == 0 {
			continue
		}
		y += lineHeight
		fmt.Fprintf(&body, `<text class="title" x="12" y="%d">%s, in %s</text>`+"\n", y, html.EscapeString(p.Title), html.EscapeString(p.Unit))
		scale := barsWidth / slices.Max(slices.Concat(rates...))
		for i, name := range names {
			y += lineHeight
			body.WriteString(bar(y, name, rates[i], scale))
		}
		y += lineHeight / 2
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" role="img" aria-label="Rates of each contestant">
%[3]s
<rect class="ground" width="100%%" height="100%%"/>
%[4]s</svg>
`, chartWidth, y, chartStyle, body.String())
}

func bar(y int, name string, rates series, scale float64) string {
	class := "other"
	if strings.HasPrefix(name, "chunkline") {
		class = "ours"
	}
	least, most := labelWidth+slices.Min(rates)*scale, labelWidth+slices.Max(rates)*scale
	return fmt.Sprintf(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, y, html.EscapeString(name)) +
		fmt.Sprintf(`<rect class="%s" x="%d" y="%d" width="%.0f" height="18"/>`, class, labelWidth, y-14, rates.median()*scale) +
		fmt.Sprintf(`<line x1="%.0f" x2="%.0f" y1="%d" y2="%[3]d"/>`, least, most, y-5) +
		fmt.Sprintf(`<text x="%.0f" y="%d">%s</text>`+"\n", most+8, y, number(rates.median()))
}
