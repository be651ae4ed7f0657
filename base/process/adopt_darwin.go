package process

// PauseAdopting has nothing to do here, where orphans always go to init.
func PauseAdopting() (resume func()) { return func() {} }
