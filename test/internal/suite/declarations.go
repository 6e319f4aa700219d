package suite

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"slices"
	"strings"
)

// declaration is one at the top level of the scenarios' package.
type declaration struct {
	// names are those that it declares, and mentions every identifier in it.
	names    []string
	mentions map[string]bool
	// text has its file's build constraints, the imports that it uses, and its comment, which may be a directive.
	text string
	// implicit says that it can take effect without being named.
	implicit bool
	scenario bool
}

type declarations []declaration

// usedBy gives the text of all that a function can reach. It goes by names alone, so it errs towards too much.
func (all declarations) usedBy(function string) (texts []string) {
	mentioned := map[string]bool{function: true}
	for left, grown := slices.Clone(all), true; grown; {
		before := len(left)
		left = slices.DeleteFunc(left, func(d declaration) bool {
			if !d.implicit && !slices.ContainsFunc(d.names, func(name string) bool { return mentioned[name] }) {
				return false
			}
			texts = append(texts, d.text)
			for name := range d.mentions {
				mentioned[name] = true
			}
			return true
		})
		grown = len(left) < before
	}
	slices.Sort(texts)
	return texts
}

func parseDeclarations(name string, source []byte) (all declarations, err error) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, name, source, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	text := func(from, to token.Pos) string {
		return string(source[positions.File(from).Offset(from):positions.File(from).Offset(to)]) + "\n"
	}
	for _, node := range file.Decls {
		d, comment := describe(node)
		if len(d.names) == 0 {
			continue
		}
		if d.text = text(file.FileStart, file.Package); comment != nil {
			d.text += text(comment.Pos(), comment.End())
		}
		d.text += text(node.Pos(), node.End())
		all = append(all, d)
	}
	for _, spec := range file.Imports {
		line, local, used := text(spec.Pos(), spec.End()), path.Base(strings.Trim(spec.Path.Value, "\"`")), false
		if spec.Name != nil {
			local = spec.Name.Name
		}
		for i := range all {
			if local != "_" && all[i].mentions[local] {
				all[i].text, used = all[i].text+line, true
			}
		}
		// It is there for its side effects, or has a name that its path does not tell.
		if !used {
			all = append(all, declaration{text: line, implicit: true})
		}
	}
	return all, nil
}

func describe(node ast.Decl) (d declaration, comment *ast.CommentGroup) {
	d.mentions = map[string]bool{}
	for inner := range ast.Preorder(node) {
		if identifier, ok := inner.(*ast.Ident); ok {
			d.mentions[identifier.Name] = true
		}
	}
	switch node := node.(type) {
	case *ast.FuncDecl:
		name, method := node.Name.Name, node.Recv != nil
		d.names, comment = []string{name}, node.Doc
		// Other packages call exported methods, such as String, through interfaces.
		d.implicit = method && node.Name.IsExported() || name == "init" || name == "TestMain"
		d.scenario = !d.implicit && strings.HasPrefix(name, "Test")
	case *ast.GenDecl:
		// Variables are initialised whichever scenario runs.
		d.implicit, comment = node.Tok == token.VAR, node.Doc
		for _, spec := range node.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				d.names = append(d.names, spec.Name.Name)
			case *ast.ValueSpec:
				for _, name := range spec.Names {
					d.names = append(d.names, name.Name)
				}
			}
		}
	}
	return d, comment
}
