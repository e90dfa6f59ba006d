package tests_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// source is a Go file of the product. Its name is relative to the checkout.
type source struct {
	*ast.File
	name string
}

func productSources(t *testing.T) (sources []source) {
	require.NoError(t, fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (name[0] == '.' || slices.Contains([]string{"bench", "examples", "python", "tests"}, name)):
			return fs.SkipDir
		case strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && !strings.HasSuffix(name, ".pb.go"):
			sources = append(sources, source{must(parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.SkipObjectResolution))(t), name})
		}
		return nil
	}))
	require.Greater(t, len(sources), 100)
	return sources
}

func each[T ast.Node](root ast.Node, visit func(T)) {
	for node := range ast.Preorder(root) {
		if wanted, ok := node.(T); ok {
			visit(wanted)
		}
	}
}

const commonAdvice = "fault/common_advice.go"

func TestEachReasonHasAdviceInEachInterface(t *testing.T) {
	values, advised := map[string]string{}, map[string][]string{}
	var common []string
	for _, file := range productSources(t) {
		each(file.File, func(constant *ast.ValueSpec) {
			if kind, ok := constant.Type.(*ast.Ident); ok && kind.Name == "Reason" {
				values[constant.Names[0].Name] = must(strconv.Unquote(constant.Values[0].(*ast.BasicLit).Value))(t)
			}
		})
		each(file.File, func(entry *ast.KeyValueExpr) {
			if reason, ok := entry.Key.(*ast.SelectorExpr); ok && path.Base(file.name) == "advice.go" {
				advised[file.name] = append(advised[file.name], reason.Sel.Name)
			} else if reason, ok := entry.Key.(*ast.Ident); ok && file.name == commonAdvice {
				common = append(common, reason.Name)
			}
		})
	}
	require.Equal(t, "edit_conflict", values["EditConflict"])
	for _, name := range common { // No interface may word these again.
		delete(values, name)
	}
	for _, name := range []string{"client/advice.go", "internal/commands/cli/advice.go"} {
		assert.ElementsMatch(t, slices.Collect(maps.Keys(values)), advised[name], name)
	}
	const script = "import runpy; print(*runpy.run_path('python/zarrjournal/_advice.py')['ADVICE'])"
	assert.ElementsMatch(t, slices.Collect(maps.Values(values)), strings.Fields(runPython(t, "..", script)), "Python")
}

func TestNoLibraryCodeNamesAFlagOrACommand(t *testing.T) {
	named := regexp.MustCompile("(^|[ (`])--[a-z]{2}|\\bzj\\b|`(compact|journald)|\\b(run|start|restart) (journald|compact)\\b")
	for _, file := range productSources(t) {
		if strings.HasPrefix(file.name, "cmd/") || strings.HasPrefix(file.name, "internal/commands/") || file.name == "client/advice.go" || file.name == commonAdvice {
			continue
		}
		each(file.File, func(literal *ast.BasicLit) {
			if text, err := strconv.Unquote(literal.Value); err == nil && named.MatchString(text) {
				t.Errorf("%s has %q: give the error a fault.Reason, and word the advice for that", file.name, text)
			}
		})
	}
}

func TestNothingMatchesTheTextOfAnError(t *testing.T) {
	inGo := regexp.MustCompile(`(strings\.(Contains|HasPrefix|HasSuffix|Index|Cut)\w*|MatchString)\([^()]*(\.Error\(\)|fault\.Text\(|\.Message\b)|\.Error\(\) [!=]= "[^"]`)
	for _, file := range productSources(t) {
		assert.Empty(t, inGo.FindAllString(string(must(os.ReadFile("../"+file.name))(t)), -1), file.name)
	}
	inPython := regexp.MustCompile(`["'] (not )?in (str\((error|failure|refusal|e)\)|\w*\.?message\b|\w+\.details\(\))|str\((error|failure|refusal|e)\)\.(starts|ends)with`)
	modules := slices.Concat(must(filepath.Glob("../python/zarrjournal/*.py"))(t), must(filepath.Glob("../python/zarrjournal/*/*.py"))(t))
	require.NotEmpty(t, modules)
	for _, name := range modules {
		assert.Empty(t, inPython.FindAllString(string(must(os.ReadFile(name))(t)), -1), name)
	}
}

func TestTheClientDoesNotLinkPebble(t *testing.T) {
	assert.Contains(t, succeeds(t, exec.Command("go", "list", "-deps", "../journal")), "/pebble")
	assert.NotContains(t, succeeds(t, exec.Command("go", "list", "-deps", "../client")), "/pebble")
}

func TestNoExportedNameHasAnInternalType(t *testing.T) {
	for _, file := range productSources(t) {
		if strings.Contains("/"+file.name, "/internal/") {
			continue
		}
		internal := map[string]bool{}
		for _, imported := range file.Imports {
			if name := must(strconv.Unquote(imported.Path.Value))(t); strings.Contains(name, "/internal/") && imported.Name != nil {
				internal[imported.Name.Name] = true
			} else if strings.Contains(name, "/internal/") {
				internal[path.Base(name)] = true
			}
		}
		for name, signature := range exportedSignatures(file.File) {
			ast.Inspect(signature, func(node ast.Node) bool {
				switch node := node.(type) {
				case *ast.SelectorExpr:
					from, _ := node.X.(*ast.Ident)
					assert.False(t, from != nil && internal[from.Name], "%s: %s has the internal type %v.%s", file.name, name, from, node.Sel)
				case *ast.StructType:
					node.Fields.List = slices.DeleteFunc(node.Fields.List, func(field *ast.Field) bool {
						return len(field.Names) > 0 && !slices.ContainsFunc(field.Names, (*ast.Ident).IsExported)
					})
				}
				return true
			})
		}
	}
}

// exportedSignatures yields the type of each function, method, type and variable that another module can name.
func exportedSignatures(file *ast.File) func(yield func(string, ast.Node) bool) {
	return func(yield func(string, ast.Node) bool) {
		for _, declaration := range file.Decls {
			if function, ok := declaration.(*ast.FuncDecl); ok {
				exported := function.Name.IsExported()
				if function.Recv != nil {
					each(function.Recv.List[0].Type, func(name *ast.Ident) { exported = exported && name.IsExported() })
				}
				if exported && !yield(function.Name.Name, function.Type) {
					return
				}
				continue
			}
			for _, spec := range declaration.(*ast.GenDecl).Specs {
				if named, ok := spec.(*ast.TypeSpec); ok && named.Name.IsExported() && !yield(named.Name.Name, named.Type) {
					return
				}
				if value, ok := spec.(*ast.ValueSpec); ok && value.Names[0].IsExported() && value.Type != nil && !yield(value.Names[0].Name, value.Type) {
					return
				}
			}
		}
	}
}
