package wire

import (
	"fmt"
	"strings"
)

// Name returns the guarantee as users write it, such as "exactly-once".
func (g Guarantee) Name() string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(g.String(), "GUARANTEE_")), "_", "-")
}

// ParseGuarantee is the inverse of Name.
func ParseGuarantee(name string) (Guarantee, error) {
	for number := range Guarantee_name {
		if g := Guarantee(number); g.Name() == name {
			return g, nil
		}
	}
	return 0, fmt.Errorf("%q is not exactly-once, at-least-once or at-most-once", name)
}

// The policies on signatures, as the API names them.
const (
	SignaturesRequired = "required"
	SignaturesOptional = "optional"
)

// Signatures returns the name of p's policy on signatures.
func (p *Pipeline) Signatures() string {
	if p.GetSigned() {
		return SignaturesRequired
	}
	return SignaturesOptional
}
