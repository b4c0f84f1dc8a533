package config

import (
	"embed"
	"go/ast"
	"go/parser"
	"go/token"
	"reflect"
	"strings"
	"sync"
)

// declarations are the files that declare the keys. The help of a key is its field's comment, because a struct tag
// cannot span lines.
//
//go:embed config.go policy.go view.go
var declarations embed.FS

// fieldComments maps "Type.Field" to the field's comment, as one line without the last full stop.
var fieldComments = sync.OnceValue(func() map[string]string {
	comments := map[string]string{}
	// The files are embedded and have been compiled, so they can be read and parsed.
	entries, _ := declarations.ReadDir(".")
	for _, entry := range entries {
		text, _ := declarations.ReadFile(entry.Name())
		file, _ := parser.ParseFile(token.NewFileSet(), entry.Name(), text, parser.ParseComments)
		for node := range ast.Preorder(file) {
			if spec, isType := node.(*ast.TypeSpec); isType {
				addFieldComments(comments, spec)
			}
		}
	}
	return comments
})

func addFieldComments(comments map[string]string, spec *ast.TypeSpec) {
	fields, isStruct := spec.Type.(*ast.StructType)
	if !isStruct {
		return
	}
	for _, field := range fields.Fields.List {
		line := strings.Join(strings.Fields(field.Doc.Text()), " ")
		for _, name := range field.Names {
			comments[spec.Name.Name+"."+name.Name] = strings.TrimSuffix(line, ".")
		}
	}
}

// Help describes a key of the file to users. The key is a field of the struct owner.
func Help(owner reflect.Type, field reflect.StructField) string {
	return fieldComments()[owner.Name()+"."+field.Name]
}
