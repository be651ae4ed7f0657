package zktest

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// variantVariable names the Variant for every test that does not choose a server itself.
const variantVariable = "ZKTEST_SERVER"

// Variant gives the options for another server than the installed one: "3.4", "3.9", or
// "optimized", which is the installed one with a watch manager that has no persistent watches.
func Variant(name string) (Options, error) {
	module := map[string]string{"3.4": "zookeeper34", "3.9": "curator"}[name]
	switch {
	case name == "":
		return Options{}, nil
	case name == "optimized":
		return Options{JVMFlags: []string{"-Dzookeeper.watchManagerName=org.apache.zookeeper.server.watch.WatchManagerOptimized"}}, nil
	case module == "":
		return Options{}, fmt.Errorf("%s must be 3.4, 3.9 or optimized, not %q", variantVariable, name)
	}
	_, source, _, _ := runtime.Caller(0)
	jars, err := os.ReadFile(filepath.Join(filepath.Dir(source), "../../examples/java", module, "target/classpath"))
	if err != nil {
		return Options{}, fmt.Errorf("fetch ZooKeeper %s with `mvn --file examples/java --projects %s compile`: %w", name, module, err)
	}
	return Options{ClassPath: string(jars)}, nil
}

// withChosenVariant applies variantVariable.
func withChosenVariant(opts Options) (Options, error) {
	if opts.ClassPath != "" {
		return opts, nil
	}
	variant, err := Variant(os.Getenv(variantVariable))
	opts.ClassPath, opts.JVMFlags = variant.ClassPath, append(variant.JVMFlags, opts.JVMFlags...)
	return opts, err
}
