package gpuann

// cgo takes layouts, constants and signatures from the header itself. These tests catch what it
// cannot: something in the header that the package has missed, or has wired to the wrong field.

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unsafe"
)

// What the package leaves out on purpose.
var (
	omittedNames = regexp.MustCompile(`^(GPUANN_(H|VERSION|API_VERSION|(STAGE|SCAN|SELECT)_.*)|` +
		`gpuann_(api|get_api|.*_fn|status_name|timings|select.*|merge|is_training_due|` +
		`index_(encode|add_encoded.*|save_memory)))$`)
	omittedFields = regexp.MustCompile(`^(_|struct_size|reserved|scan|stream|timings)$`)
)

func readCode(t *testing.T, patterns ...string) string {
	var code []byte
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Fatal("no file matches", pattern)
		}
		for _, path := range paths {
			if !strings.HasSuffix(path, "_test.go") {
				code = append(code, must(os.ReadFile(path))...)
			}
		}
	}
	return regexp.MustCompile(`(?s:/\*.*?\*/)|//.*`).ReplaceAllString(string(code), "")
}

func readHeader(t *testing.T) string {
	folder := must(exec.Command("pkg-config", "--variable=includedir", "gpuann").Output())
	return readCode(t, strings.TrimSpace(string(folder))+"/gpuann.h")
}

func TestEveryNameOfTheHeaderIsUsed(t *testing.T) {
	names := regexp.MustCompile(`\b(GPUANN|gpuann)_\w+`)
	used := map[string]bool{}
	for _, name := range names.FindAllString(readCode(t, "*.go", "bridge.[ch]"), -1) {
		used[name] = true
	}
	for _, name := range names.FindAllString(readHeader(t), -1) {
		if !used[name] && !omittedNames.MatchString(name) {
			t.Error("the package does not use", name)
		}
	}
}

func TestEveryOptionOfACallIsSet(t *testing.T) {
	body := regexp.MustCompile(`struct gpuann_call_options \{[^}]*`).FindString(readHeader(t))
	fields, bridge := regexp.MustCompile(`(\w+);`).FindAllStringSubmatch(body, -1), readCode(t, "*.c")
	equal(t, len(fields) > 0, true)
	for _, field := range fields {
		if !omittedFields.MatchString(field[1]) && !strings.Contains(bridge, "options."+field[1]) {
			t.Error("bridge.c does not set", field[1])
		}
	}
}

func TestEveryFieldReachesItsNamesake(t *testing.T) {
	var a arguments
	defer a.release()
	for _, conversion := range []any{
		a.contextOptions, a.indexOptions, a.searchOptions, a.tuningOptions, a.knnOptions,
		a.knnGraphOptions, a.kmeansOptions,
		newIndexOptions, newLimits, newGPUInfo, newContextInfo, newIndexInfo, newMemoryEstimate,
		newTuning, newSearchReport,
	} {
		convert := reflect.ValueOf(conversion)
		from, to := convert.Type().In(0).Elem(), convert.Type().Out(0)
		ofC := from
		if to.Kind() == reflect.Pointer {
			ofC = to.Elem()
		}
		for _, field := range reflect.VisibleFields(ofC) {
			if !omittedFields.MatchString(field.Name) && !carries(t, convert, field.Name) {
				t.Errorf("%v does not carry %s to %v, alone", from, field.Name, to)
			}
		}
	}
}

// carries sets one field of a conversion's input, and sees whether just its namesake comes out set.
func carries(t *testing.T, convert reflect.Value, name string) bool {
	isNamesake := func(other string) bool {
		return strings.EqualFold(strings.ReplaceAll(name, "_", ""), strings.ReplaceAll(other, "_", ""))
	}
	input := reflect.New(convert.Type().In(0).Elem())
	source := input.Elem().FieldByNameFunc(isNamesake)
	if !source.IsValid() {
		return false
	}
	setToOne(t, reflect.NewAt(source.Type(), unsafe.Pointer(source.UnsafeAddr())).Elem())
	output := reflect.Indirect(convert.Call([]reflect.Value{input})[0])
	for i, field := range reflect.VisibleFields(output.Type()) {
		if field.Name != "struct_size" && output.Field(i).IsZero() == isNamesake(field.Name) {
			return false
		}
	}
	return output.FieldByNameFunc(isNamesake).IsValid()
}

func setToOne(t *testing.T, field reflect.Value) {
	switch field.Kind() {
	case reflect.Array:
		setToOne(t, field.Index(0))
	case reflect.Pointer:
		handle := reflect.ValueOf(must(cpu(t).AllowIDs(background, nil)))
		if handle.Type() != field.Type() {
			handle = reflect.ValueOf(must(cpu(t).NewPredicates(background)))
		}
		field.Set(handle)
	default:
		field.Set(reflect.ValueOf(1).Convert(field.Type()))
	}
}
