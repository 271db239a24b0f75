package wire

import (
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// fill sets every field of m. Of a oneof it sets the field that choice picks.
func fill(m protoreflect.Message, choice int) {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		f := fields.Get(i)
		if oneof := f.ContainingOneof(); oneof != nil && oneof.Fields().Get(choice%oneof.Fields().Len()) != f {
			continue
		}
		fillField(m, f, choice)
	}
}

func fillField(m protoreflect.Message, f protoreflect.FieldDescriptor, choice int) {
	ones := map[protoreflect.Kind]protoreflect.Value{
		protoreflect.BoolKind: protoreflect.ValueOfBool(true), protoreflect.StringKind: protoreflect.ValueOfString("1"),
		protoreflect.BytesKind: protoreflect.ValueOfBytes([]byte{1}), protoreflect.EnumKind: protoreflect.ValueOfEnum(1),
		protoreflect.Int32Kind: protoreflect.ValueOfInt32(1), protoreflect.Int64Kind: protoreflect.ValueOfInt64(1),
		protoreflect.Uint32Kind: protoreflect.ValueOfUint32(1), protoreflect.Uint64Kind: protoreflect.ValueOfUint64(1),
		protoreflect.Fixed64Kind: protoreflect.ValueOfUint64(1),
	}
	switch {
	case f.IsMap():
		m.Mutable(f).Map().Set(ones[f.MapKey().Kind()].MapKey(), ones[f.MapValue().Kind()])
	case f.IsList() && f.Message() != nil:
		fill(m.Mutable(f).List().AppendMutable().Message(), choice)
	case f.IsList():
		m.Mutable(f).List().Append(ones[f.Kind()])
	case f.Message() != nil:
		fill(m.Mutable(f).Message(), choice)
	default:
		m.Set(f, ones[f.Kind()])
	}
}

func setFields(m protoreflect.Message) (names []string) {
	for f, value := range m.Range {
		names = append(names, string(f.FullName()))
		switch {
		case f.IsMap() || f.Message() == nil:
		case f.IsList():
			names = append(names, setFields(value.List().Get(0).Message())...)
		default:
			names = append(names, setFields(value.Message())...)
		}
	}
	return names
}

// testdata/v2-fields.txt lists the fields of an Op that a replica of format 2 knows.
func TestFitLeavesOnlyWhatFormat2Knows(t *testing.T) {
	list, err := os.ReadFile("testdata/v2-fields.txt")
	if err != nil {
		t.Fatal(err)
	}
	known, kinds := strings.Fields(string(list)), (&Op{}).ProtoReflect().Descriptor().Fields()
	for i := range kinds.Len() {
		for choice := range 8 {
			op := &Op{}
			if fillField(op.ProtoReflect(), kinds.Get(i), choice); VersionOf([]*Op{op}) >= 3 || op.GetUpgrade() != nil {
				continue // only the leader submits an upgrade, and it commits none of the others before one
			}
			whole := proto.CloneOf(op)
			for _, name := range setFields((&Terms{Version: 2}).Fit(op).ProtoReflect()) {
				if !slices.Contains(known, name) {
					t.Errorf("%s keeps %s", kinds.Get(i).Name(), name)
				}
			}
			if !proto.Equal((&Terms{Version: 3}).Fit(op), whole) {
				t.Errorf("%s has lost a field under format 3", kinds.Get(i).Name())
			}
		}
	}
}
