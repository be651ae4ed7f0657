package registry

// Definition describes a Java interface, as a Dubbo provider publishes it. Types are
// written as in Java's source, such as "java.util.List<com.example.Order>".
type Definition struct {
	// Methods gives, for each name, the parameter types of each overload.
	Methods map[string][][]string
	Classes map[string]Class
}

// Class is an enum, or a class with fields.
type Class struct {
	Constants []string
	// Fields gives each field's type, which is empty if it is not known.
	Fields map[string]string
}
