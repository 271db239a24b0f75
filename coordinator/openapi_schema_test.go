package coordinator_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"chunkline/coordinator/api"
)

// schema is the part of JSON Schema that the API needs.
type schema struct {
	Ref         string             `json:"$ref,omitempty"`
	Type        string             `json:"type,omitempty"`
	Format      string             `json:"format,omitempty"`
	Description string             `json:"description,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Values      *schema            `json:"additionalProperties,omitempty"`
	OneOf       []*schema          `json:"oneOf,omitempty"`
}

var enums = map[reflect.Type][]string{
	reflect.TypeFor[api.State]():         {"receiving", "merging", "published", "superseded", "failed"},
	reflect.TypeFor[api.ProgressState](): {"caught up", "behind", "not known"},
	reflect.TypeFor[api.Action]():        {"retry", "drop"},
}

// schemas derives schemas from Go types, and descriptions from their comments.
type schemas struct {
	named    map[string]*schema
	comments map[string]string // by Type or Type.Field
}

func newSchemas(t *testing.T) *schemas {
	s := &schemas{named: map[string]*schema{}, comments: map[string]string{}}
	plain := func(c *ast.CommentGroup) string { return strings.Join(strings.Fields(c.Text()), " ") }
	for _, name := range append(must(filepath.Glob("api/*.go"))(t), "../source/event/generation.go") {
		for _, declaration := range must(parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments))(t).Decls {
			general, ok := declaration.(*ast.GenDecl)
			if !ok || general.Tok != token.TYPE {
				continue
			}
			spec := general.Specs[0].(*ast.TypeSpec)
			if structure, ok := spec.Type.(*ast.StructType); ok {
				s.comments[spec.Name.Name] = plain(general.Doc)
				for _, field := range structure.Fields.List {
					for _, name := range field.Names {
						s.comments[spec.Name.Name+"."+name.Name] = plain(field.Doc)
					}
				}
			}
		}
	}
	return s
}

func (s *schemas) of(t reflect.Type) *schema {
	orNull := func(some *schema) *schema { return &schema{OneOf: []*schema{some, {Type: "null"}}} }
	switch t.Kind() {
	case reflect.String:
		return &schema{Type: "string", Enum: enums[t]}
	case reflect.Bool:
		return &schema{Type: "boolean"}
	case reflect.Float64:
		return &schema{Type: "number"}
	case reflect.Slice, reflect.Array:
		return &schema{Type: "array", Items: s.of(t.Elem())}
	case reflect.Map:
		return orNull(&schema{Type: "object", Values: s.of(t.Elem())})
	case reflect.Pointer:
		return orNull(s.of(t.Elem()))
	case reflect.Struct:
		if t == reflect.TypeFor[time.Time]() {
			return &schema{Type: "string", Format: "date-time"}
		}
		s.named[t.Name()] = s.object(t)
		return &schema{Ref: "#/components/schemas/" + t.Name()}
	}
	return &schema{Type: "integer"}
}

func (s *schemas) object(t reflect.Type) *schema {
	object := &schema{Type: "object", Description: s.comments[t.Name()], Properties: map[string]*schema{}}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || name == "-" {
			continue
		}
		owner := t
		if len(field.Index) > 1 {
			owner = t.Field(field.Index[0]).Type
		}
		object.Properties[name] = s.of(field.Type)
		object.Properties[name].Description = s.comments[owner.Name()+"."+field.Name]
		if options == "" {
			object.Required = append(object.Required, name)
		}
	}
	return object
}
