package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// watchOutput is where a watch sends each new value: to a file, then to a command.
// Either may be empty.
type watchOutput struct {
	file        string
	newFileMode fs.FileMode
	command     changeCommand
}

// check finds now what would otherwise fail only at the first value.
func (o watchOutput) check() error {
	if o.file != "" {
		if info, err := os.Stat(o.file); err == nil && !info.Mode().IsRegular() {
			return usageErrorf("--file %s is not a plain file", o.file)
		}
		if info, err := os.Stat(filepath.Dir(o.file)); err != nil || !info.IsDir() {
			return usageErrorf("--file %s: there is no directory %s", o.file, filepath.Dir(o.file))
		}
	}
	if len(o.command.args) > 0 {
		return findCommand(o.command.args[0])
	}
	return nil
}

func (o watchOutput) write(value []byte) error {
	if o.file == "" {
		return nil
	}
	if isBindMounted(o.file) {
		return overwriteFile(o.file, value)
	}
	return replaceFile(o.file, value, o.newFileMode)
}

// overwriteFile writes in place. It truncates last, so that a reader never finds the file empty.
func overwriteFile(name string, data []byte) error {
	file, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil {
		err = file.Truncate(int64(len(data)))
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// replaceFile lets a reader see the old content or the new, never a part. A file
// that exists keeps its mode, its owner and the links that lead to it.
func replaceFile(name string, data []byte, newFileMode fs.FileMode) (err error) {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	} else if target, unread := os.Readlink(name); unread == nil && errors.Is(err, fs.ErrNotExist) {
		if !filepath.IsAbs(target) {
			dir, _ := filepath.EvalSymlinks(filepath.Dir(name)) // it holds the link, so it is there
			target = filepath.Join(dir, target)
		}
		return replaceFile(target, data, newFileMode) // a link to a file that is yet to be made
	}
	old, err := os.Stat(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+".*")
	if err != nil {
		return fmt.Errorf("replacing %s: %w", name, err)
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if old == nil {
		err = errors.Join(err, temp.Chmod(newFileMode))
	} else {
		owner := old.Sys().(*syscall.Stat_t)
		if err := temp.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			temp.Close()
			return fmt.Errorf("cannot replace %s and keep its owner %d:%d (%w); give it to this user", name, owner.Uid, owner.Gid, errors.Unwrap(err))
		}
		err = errors.Join(err, temp.Chmod(old.Mode().Perm()))
	}
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return fmt.Errorf("replacing %s: %w", name, err)
	}
	return os.Rename(temp.Name(), name)
}
