package dubbowire

import (
	"slices"
	"strings"
)

var primitiveLetters = map[string]string{
	"boolean": "Z", "byte": "B", "char": "C", "short": "S", "int": "I", "long": "J", "float": "F", "double": "D",
}

// ArrayOf gives the name of the class of an array, from that of its items. Both are as Class.getName gives them.
func ArrayOf(class string) string { return "[" + signature(class) }

func signature(class string) string {
	if letter, ok := primitiveLetters[class]; ok {
		return letter
	}
	if strings.HasPrefix(class, "[") {
		return class
	}
	return "L" + class + ";"
}

// descriptor writes classes as the JVM does, such as "Ljava/lang/String;I".
func descriptor(classes []string) string {
	if slices.Equal(classes, invokeTypes) {
		return "Ljava/lang/String;[Ljava/lang/String;[Ljava/lang/Object;"
	}
	var all strings.Builder
	for _, class := range classes {
		all.WriteString(signature(class))
	}
	return strings.ReplaceAll(all.String(), ".", "/")
}
