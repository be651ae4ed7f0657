package registry

// Definition describes a Java interface, as a Dubbo provider publishes it. Types are
// written as in Java's source, such as "java.util.List<com.example.Order>".
type Definition struct {
	// Methods gives the overloads of each name.
	Methods map[string][]Method
	// Classes has each type that the provider has looked into.
	Classes map[string]Class
}

// Method is one overload. A type variable is given as its bound, and a class that is no
// collection or map is given without its type arguments.
type Method struct {
	Parameters []string
	Result     string
}

// Class is an enum, a class with fields, or a type that has neither.
type Class struct {
	// Constants has what toString gives for each constant of an enum, which need not be its name.
	Constants []string
	// Fields gives each field's type, which is empty if it is not known.
	Fields map[string]string
}
