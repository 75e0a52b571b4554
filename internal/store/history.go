package store

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// historyFile has a line of text for each report of a run. Nothing depends on it.
const historyFile = "history"

func (d *Dir) historyPath() string { return filepath.Join(d.path, historyFile) }

// ReadHistory visits each line of the history until visit reports false. It cuts a line
// that is longer than most into pieces.
func (d *Dir) ReadHistory(most int, visit func(line []byte) bool) error {
	d.removeUnfinishedHistory()
	file, err := os.Open(d.historyPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	for lines := bufio.NewReaderSize(file, most); ; {
		line, _, err := lines.ReadLine()
		if err == io.EOF {
			return nil
		}
		if err != nil || len(line) > 0 && !visit(line) {
			return err
		}
	}
}

// removeUnfinishedHistory clears up after a process that died in ReplaceHistory.
func (d *Dir) removeUnfinishedHistory() {
	left, _ := fs.Glob(os.DirFS(d.path), "."+historyFile+"*")
	for _, name := range left {
		_ = os.Remove(filepath.Join(d.path, name))
	}
}

// AppendHistory adds pieces of text to the history.
func (d *Dir) AppendHistory(pieces iter.Seq[[]byte]) error {
	file, err := os.OpenFile(d.historyPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	// The last write may have been cut short in the middle of a line.
	if _, err := file.WriteString("\n"); err != nil {
		return err
	}
	return cmp.Or(writePieces(file, pieces), d.handOver(file.Name()), file.Sync())
}

// ReplaceHistory writes the history afresh, whole or not at all.
func (d *Dir) ReplaceHistory(pieces iter.Seq[[]byte]) error {
	file, err := renameio.NewPendingFile(d.historyPath(), renameio.WithTempDir(d.path), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer file.Cleanup()
	if err := cmp.Or(writePieces(file, pieces), d.handOver(file.Name())); err != nil {
		return err
	}
	return cmp.Or(file.CloseAtomicallyReplace(), d.sync())
}

func writePieces(w io.Writer, pieces iter.Seq[[]byte]) error {
	for piece := range pieces {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}
