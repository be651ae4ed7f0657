package hessian

import "fmt"

// untilEnd is the length of a list that ends with a mark.
const untilEnd = -1

// usualEntries is the room that a map starts with, so that a small one is not copied as it grows.
const usualEntries = 6

func (d *Decoder) container(tag byte) Value {
	d.depth++
	defer func() { d.depth-- }()
	switch {
	case d.depth > MaxDepth:
		d.fail(ErrTooDeep)
	case tag == 'H':
		return d.entries("")
	case tag == 'M':
		return d.entries(d.typeName())
	case tag == 'U':
		return d.list(d.typeName(), untilEnd)
	case tag == 'V':
		return d.list(d.typeName(), d.count())
	case tag == 'W':
		return d.list("", untilEnd)
	case tag == 'X':
		return d.list("", d.count())
	case tag >= 0x70 && tag <= 0x77:
		return d.list(d.typeName(), int(tag-0x70))
	case tag >= 0x78 && tag <= 0x7f:
		return d.list("", int(tag-0x78))
	case tag == 'O':
		return d.object(d.count())
	case tag >= 0x60 && tag <= 0x6f:
		return d.object(int(tag - 0x60))
	default:
		d.fail(fmt.Errorf("no Hessian value begins with the byte %#02x", tag))
	}
	return nil
}

// more reports whether a map, or a list without a length, goes on.
func (d *Decoder) more() bool {
	if len(d.data) > 0 && d.data[0] == 'Z' {
		d.take(1)
		return false
	}
	return d.err == nil
}

// sequence does not allocate by the stated length, which nothing has confirmed yet.
func (d *Decoder) sequence(length int) (values []Value) {
	for length == untilEnd && d.more() || len(values) < length && d.err == nil {
		values = append(values, d.value())
	}
	return values
}

func (d *Decoder) list(typeName string, length int) *List {
	list := &List{Type: typeName}
	d.containers = append(d.containers, list)
	list.Items = d.sequence(length)
	return list
}

func (d *Decoder) entries(typeName string) *Map {
	m := &Map{Type: typeName}
	d.containers = append(d.containers, m)
	for d.more() {
		if m.Entries == nil {
			m.Entries = make([]Entry, 0, usualEntries)
		}
		m.Entries = append(m.Entries, Entry{Key: d.value(), Value: d.value()})
	}
	return m
}

func (d *Decoder) object(class int) *Object {
	object := new(lookUp(d, d.classes, class))
	d.containers = append(d.containers, object)
	object.Values = d.sequence(len(object.Names))
	return object
}

// typeName reads a type, which is a name the first time and a number afterwards.
func (d *Decoder) typeName() string {
	if len(d.data) > 0 && isInt(d.data[0]) {
		return lookUp(d, d.types, d.count())
	}
	name := d.name()
	d.types = append(d.types, name)
	return name
}

func (d *Decoder) defineClass() {
	class := Object{Class: d.name()}
	for fields := d.count(); len(class.Names) < fields && d.err == nil; {
		class.Names = append(class.Names, d.name())
	}
	d.classes = append(d.classes, class)
}

// name reads the name of a type or field, which counts as a value.
func (d *Decoder) name() string {
	d.countValue()
	return d.text(d.tag())
}
