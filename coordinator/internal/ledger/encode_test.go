package ledger

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"chunkline/coordinator/api/wire"
	"chunkline/source/event"
)

// The events are filled by reflection, so a field that appendEvent lacks shows here.
func TestEventsAreWrittenAsByMarshal(t *testing.T) {
	times := rapid.Map(rapid.Int64(), instant)
	texts := rapid.OneOf(rapid.String(), rapid.StringMatching(`[\x00-\x7f]{0,3}`), rapid.Just("\xff\u2028"))
	events := rapid.MakeCustom[event.Event](rapid.MakeConfig{Types: map[reflect.Type]*rapid.Generator[any]{
		reflect.TypeFor[time.Time](): times.AsAny(), reflect.TypeFor[string](): texts.AsAny(),
	}})
	rapid.Check(t, func(t *rapid.T) {
		e := events.Draw(t, "event")
		e.Data.Chunks.Missing = append([]event.Range{}, e.Data.Chunks.Missing...)
		if rapid.Bool().Draw(t, "no metadata") {
			e.Data.Meta = nil
		}
		want, err := json.Marshal(e)
		if got := appendEvent(nil, &e); err != nil || string(got) != string(want) {
			t.Fatalf("got  %s\nwant %s (%v)", got, want, err)
		}
	})
}

func TestCopiesHaveEveryField(t *testing.T) {
	f, bare, o := &wire.File{}, &wire.File{Key: &wire.Key{}}, &wire.Origin{}
	fill(f.ProtoReflect())
	fill(o.ProtoReflect())
	for _, pair := range [][2]proto.Message{{f, copyFile(f)}, {bare, copyFile(bare)}, {o, copyOrigin(o)}} {
		if !proto.Equal(pair[0], pair[1]) {
			t.Errorf("%v is copied as %v", pair[0], pair[1])
		}
	}
}

// fill gives each field a value of its own.
func fill(m protoreflect.Message) {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		name := protoreflect.ValueOfString(string(field.Name()))
		switch kind := field.Kind(); {
		case field.Name() == "marker": // it is the ledger's own, and left out of copies
		case field.IsMap():
			m.Mutable(field).Map().Set(name.MapKey(), name)
		case field.IsList():
			m.Mutable(field).List().Append(protoreflect.ValueOfUint32(uint32(i + 1)))
		case kind == protoreflect.MessageKind:
			fill(m.Mutable(field).Message())
		case kind == protoreflect.BoolKind:
			m.Set(field, protoreflect.ValueOfBool(true))
		case kind == protoreflect.StringKind:
			m.Set(field, name)
		case kind == protoreflect.BytesKind:
			m.Set(field, protoreflect.ValueOfBytes([]byte(field.Name())))
		default:
			m.Set(field, protoreflect.ValueOf(reflect.ValueOf(i+1).Convert(reflect.TypeOf(field.Default().Interface())).Interface()))
		}
	}
}
