package main

import (
	"go/types"
	"regexp"
)

// api is the part of the public packages that the manual shows. It starts from the
// names in the manual, and takes in each type that a program meets by using them,
// with its fields and constants. A method needs a mention of its own.
type api struct {
	manual   string
	packages map[*types.Package]bool
	held     map[types.Object]bool
	// required has the methods of held interfaces, which a program uses without naming them.
	required map[string]bool
}

func shownBy(manual string, packages []*types.Package) map[types.Object]bool {
	a := &api{
		manual: manual, packages: map[*types.Package]bool{}, held: map[types.Object]bool{},
		required: map[string]bool{"Error": true, "Unwrap": true},
	}
	for _, pkg := range packages {
		a.packages[pkg] = true
	}
	// One pass can add a type or an interface that an earlier package's names depend on.
	for before := -1; before != len(a.held); {
		before = len(a.held)
		for _, pkg := range packages {
			for _, name := range pkg.Scope().Names() {
				a.visit(pkg.Scope().Lookup(name))
			}
		}
	}
	return a.held
}

func (a *api) visit(o types.Object) {
	prefix := `\b` + o.Pkg().Name() + `\.`
	if o.Pkg().Name() == "app" {
		prefix = "(" + prefix + "|`)" // the manual's tables of options leave the package out
	}
	if o.Exported() && a.mentions(prefix, o.Name()) {
		a.hold(o)
	}
	named, ok := o.Type().(*types.Named)
	if !ok || !a.held[named.Obj()] {
		return
	}
	switch o.(type) {
	case *types.Const:
		if o.Exported() {
			a.hold(o)
		}
	case *types.TypeName:
		// The manual says that each command is a method of admin.Admin, and lists the commands.
		all := o.Pkg().Name() == "admin" && o.Name() == "Admin"
		for method := range named.Methods() {
			if method.Exported() && (all || a.required[method.Name()] || a.mentions("[.`]", method.Name())) {
				a.hold(method)
			}
		}
	}
}

func (a *api) mentions(prefix, name string) bool {
	return regexp.MustCompile(prefix + name + `\b`).MatchString(a.manual)
}

func (a *api) hold(o types.Object) {
	if a.held[o] || !a.packages[o.Pkg()] {
		return
	}
	a.held[o] = true
	if _, isType := o.(*types.TypeName); !isType {
		a.reach(o.Type())
	} else if alias, ok := o.Type().(*types.Alias); ok {
		a.reach(alias.Rhs())
	} else {
		a.reach(o.Type().Underlying())
	}
}

// reach holds the named types within t.
func (a *api) reach(t types.Type) {
	switch t := t.(type) {
	case *types.Named:
		a.hold(t.Obj())
		for arg := range t.TypeArgs().Types() {
			a.reach(arg)
		}
	case *types.Alias:
		a.hold(t.Obj())
	case *types.Map:
		a.reach(t.Key())
		a.reach(t.Elem())
	case interface{ Elem() types.Type }:
		a.reach(t.Elem())
	case *types.Tuple:
		for v := range t.Variables() {
			a.reach(v.Type())
		}
	case *types.Signature:
		for param := range t.TypeParams().TypeParams() {
			a.reach(param.Constraint())
		}
		a.reach(t.Params())
		a.reach(t.Results())
	case *types.Struct:
		for field := range t.Fields() {
			if field.Exported() {
				a.reach(field.Type())
			}
		}
	case *types.Interface:
		for method := range t.ExplicitMethods() {
			a.required[method.Name()] = true
			a.reach(method.Type())
		}
		for embedded := range t.EmbeddedTypes() {
			a.reach(embedded)
		}
	}
}
