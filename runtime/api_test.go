package runtime_test

import (
	"fmt"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A line may be added to the listing. Changing or removing one breaks the programs of others.
func TestTheExportedAPIIsTheOneThatWasPromised(t *testing.T) {
	var text strings.Builder
	files := token.NewFileSet()
	packages := importable(t, files, "..")
	for _, dir := range slices.Sorted(maps.Keys(packages)) {
		l := &listing{T: t, dir: dir, imports: map[string]string{}}
		l.list(files, packages[dir])
		slices.Sort(l.lines)
		for _, line := range slices.Compact(l.lines) {
			fmt.Fprintf(&text, "%s: %s\n", dir, line)
		}
	}
	compare(t, "testdata/api.golden", text.String())
}

// importable parses, by folder, the packages that another module can import.
func importable(t *testing.T, files *token.FileSet, root string) map[string][]*ast.File {
	packages := map[string][]*ast.File{}
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == root {
			return err
		}
		if base := entry.Name(); entry.IsDir() {
			if module, _ := filepath.Glob(filepath.Join(name, "go.mod")); module != nil || base == "internal" || base == "testdata" || base[0] == '.' {
				return fs.SkipDir
			}
			return nil
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(files, name, nil, parser.ParseComments)
		if err == nil && file.Name.Name != "main" {
			dir := strings.TrimPrefix(path.Dir(filepath.ToSlash(name)), root+"/")
			packages[dir] = append(packages[dir], file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return packages
}

// listing is one package's exports, one a line. It fails its test for one that has no comment or names a hidden type.
type listing struct {
	*testing.T
	dir string
	// imports has the paths of the package's imports, by name.
	imports map[string]string
	lines   []string
}

func (l *listing) list(files *token.FileSet, sources []*ast.File) {
	for _, file := range sources {
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
			name := path.Base(imported)
			if spec.Name != nil {
				name = spec.Name.Name
			}
			if !strings.Contains(l.imports[name], "/internal/") {
				l.imports[name] = imported
			}
		}
	}
	// This leaves out all that is not exported.
	p, err := doc.NewFromFiles(files, sources, l.dir)
	if err != nil {
		l.Fatal(err)
	}
	l.needComment("the package", p.Doc)
	l.values(p.Consts, p.Vars)
	l.functions(p.Funcs)
	for _, t := range p.Types {
		l.needComment(t.Name, t.Doc)
		l.definition(t.Decl.Specs[0].(*ast.TypeSpec))
		l.values(t.Consts, t.Vars)
		l.functions(t.Funcs, t.Methods)
	}
}

func (l *listing) needComment(name, comment string) {
	if comment == "" {
		l.Errorf("%s: %s has no doc comment", l.dir, name)
	}
}

func (l *listing) add(words ...string) {
	l.lines = append(l.lines, strings.TrimSpace(strings.Join(words, " ")))
}

func (l *listing) values(lists ...[]*doc.Value) {
	for _, group := range slices.Concat(lists...) {
		for _, spec := range group.Decl.Specs {
			value := spec.(*ast.ValueSpec)
			for _, name := range value.Names {
				l.needComment(name.Name, group.Doc+value.Doc.Text())
				l.add(group.Decl.Tok.String(), name.Name, l.spell(name.Name, value.Type))
			}
		}
	}
}

func (l *listing) functions(lists ...[]*doc.Func) {
	for _, f := range slices.Concat(lists...) {
		name := f.Name
		if f.Recv != "" {
			name = "(" + f.Recv + ") " + name
		}
		l.needComment(name, f.Doc)
		l.add("func", name+strings.TrimPrefix(l.spell(name, f.Decl.Type), "func"))
	}
}

func (l *listing) definition(spec *ast.TypeSpec) {
	name := spec.Name.Name
	object, ok := spec.Type.(*ast.StructType)
	if !ok {
		l.add("type", name, l.spell(name, spec.Type))
		return
	}
	l.add("type", name, "struct")
	for _, field := range object.Fields.List {
		kind := l.spell(name, field.Type)
		if field.Tag != nil {
			if key := reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json"); key != "" {
				kind += " json:" + key
			}
		}
		if field.Names == nil {
			l.add("type", name, "struct, embedded", kind)
		}
		for _, own := range field.Names {
			l.add("type", name, "struct,", own.Name, kind)
		}
	}
}

// spell writes a type, and fails the test if another module could not.
func (l *listing) spell(owner string, kind ast.Expr) string {
	if kind == nil {
		return ""
	}
	var visit func(ast.Node) bool
	visit = func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.Field:
			ast.Inspect(n.Type, visit)
			return false
		case *ast.SelectorExpr:
			if strings.Contains(l.imports[types.ExprString(n.X)], "/internal/") {
				l.Errorf("%s: %s names the internal type %s", l.dir, owner, types.ExprString(n))
			}
			return false
		case *ast.Ident:
			if !n.IsExported() && types.Universe.Lookup(n.Name) == nil {
				l.Errorf("%s: %s names the unexported type %s", l.dir, owner, n.Name)
			}
		}
		return true
	}
	ast.Inspect(kind, visit)
	return types.ExprString(kind)
}
