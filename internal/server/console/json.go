package console

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/canaryq/canaryq/internal/text"
)

// A page shows this much of a payload, and links to the rest.
const maxDocumentBytes, maxPieces = 32 << 10, 6000

// A document is JSON laid out for reading.
type document struct {
	Pieces []piece
	Size   string
	Cut    bool
}

// A piece is text of one colour.
type piece struct{ Class, Text string }

// The last string may have been cut short.
var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|\{\}|\[\]|[{}\[\],:]|[^\s{}\[\],:"]+`)

// newDocument indents valid JSON as far as a page shows it, so no depth or size makes it slow.
func newDocument(raw []byte) *document {
	if len(raw) == 0 {
		return nil
	}
	d := &document{Size: humanize.IBytes(uint64(len(raw))), Cut: len(raw) > maxDocumentBytes}
	tokens := jsonToken.FindAll(bytes.ToValidUTF8(raw[:min(len(raw), maxDocumentBytes)], nil), maxPieces)
	d.Cut = d.Cut || len(tokens) == maxPieces
	depth := 0
	newline := func() string { return "\n" + strings.Repeat("  ", min(max(depth, 0), 20)) }
	for i, raw := range tokens {
		p := piece{Text: string(raw)}
		switch p.Text {
		case "{", "[":
			depth++
			p.Text += newline()
		case "}", "]":
			depth--
			p.Text = newline() + p.Text
		case ",":
			p.Text += newline()
		case ":":
			p.Text += " "
		case "{}", "[]":
		default:
			p = piece{"literal", text.Printable(p.Text)}
			if i+1 < len(tokens) && tokens[i+1][0] == ':' {
				p.Class = "key"
			} else if raw[0] == '"' {
				p.Class = "string"
			}
		}
		d.Pieces = append(d.Pieces, p)
	}
	return d
}
