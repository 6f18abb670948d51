package gpuann

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"
)

func TestFilesMemoryAndStreamsAgree(t *testing.T) {
	c, path := cpu(t), filepath.Join(t.TempDir(), "index")
	index := trained(c, 100)
	for format, want := range map[Format][]int64{FormatNative: {0}, FormatFaiss: {0}, FormatModel: nil} {
		saved := must(index.SaveBytes(background, format))
		check(index.SaveFile(background, path, format))
		equal(t, must(os.ReadFile(path)), saved)
		slow := iotest.OneByteReader(bytes.NewReader(saved))
		equal(t, nearest(must(c.Load(background, slow, int64(len(saved)), nil)), 1, nil), want)
		equal(t, nearest(must(c.LoadBytes(background, saved, nil)), 1, nil), want)
		equal(t, nearest(must(c.LoadFile(background, path, nil)), 1, nil), want)
	}
}

func TestALargeIndexPassesThroughAPipe(t *testing.T) {
	c := cpu(t)
	index := flat(c, 30000)
	saved := must(index.SaveBytes(background, FormatNative))
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(index.Save(background, writer, FormatNative)) }()
	loaded := must(c.Load(background, reader, int64(len(saved)), nil))
	equal(t, bytes.Equal(must(loaded.SaveBytes(background, FormatNative)), saved), true)
}

func TestBadInputAndPathsAreErrors(t *testing.T) {
	c := cpu(t)
	index := flat(c, 10)
	saved := must(index.SaveBytes(background, FormatNative))
	fails(t, failure(c.LoadBytes(background, nil, nil)), ErrCorruptData, "")
	fails(t, failure(c.LoadBytes(background, saved[:len(saved)-1], nil)), ErrCorruptData, "")
	fails(t, failure(c.LoadFile(background, t.TempDir()+"/absent", nil)), ErrIO, "absent")
	refused(t, failure(c.Load(background, bytes.NewReader(saved), -1, nil)), "size is -1")
	refused(t, index.SaveFile(background, "a\x00b", FormatNative), "NUL")
}

func TestTheErrorOfAStreamIsWrapped(t *testing.T) {
	c := cpu(t)
	reader, writer := io.Pipe()
	reader.Close()
	err := flat(c, 10).Save(background, writer, FormatNative)
	fails(t, err, ErrIO, "")
	fails(t, err, io.ErrClosedPipe, "")
	fails(t, failure(c.Load(background, bytes.NewReader(nil), 999, nil)), io.ErrUnexpectedEOF, "")
}
