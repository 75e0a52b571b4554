package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// pages looks into a bbolt file for the two kinds of damage that reading it through
// bbolt would not report. With a bad header bbolt goes back one write, in silence,
// and that write may have been a hold. And it follows a circle of pages for ever.
type pages struct {
	file io.ReaderAt
	size int64 // of a page
	seen map[uint64]bool
}

// The layout of bbolt's file, version 2, in the host's byte order.
const (
	pageHeaderSize = 16 // id (8), flags (2), count (2), overflow (4)
	branchFlag     = 1
	leafFlag       = 2
	branchItemSize = 16 // position (4), key size (4), child (8)
	metaSize       = 56 // followed by its FNV-1a
	metaPageSizeAt = 8
)

func openPages(file io.ReaderAt) (*pages, error) {
	p := &pages{file: file, seen: map[uint64]bool{}}
	for page := range int64(2) {
		meta := make([]byte, metaSize+8)
		if _, err := file.ReadAt(meta, page*p.size+pageHeaderSize); err != nil {
			return nil, fmt.Errorf("its header cannot be read: %w", err)
		}
		sum := fnv.New64a()
		sum.Write(meta[:metaSize])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[metaSize:]) {
			return nil, errors.New("the checksum of its header does not match")
		}
		p.size = int64(binary.NativeEndian.Uint32(meta[metaPageSizeAt:]))
	}
	return p, nil
}

// bucket returns one whose pages form a tree.
func (p *pages) bucket(tx *bolt.Tx, name string) (*bolt.Bucket, error) {
	clear(p.seen)
	if err := p.checkTree(uint64(tx.Cursor().Bucket().RootPage())); err != nil {
		return nil, err
	}
	bucket := tx.Bucket([]byte(name))
	switch {
	case bucket == nil:
		return nil, fmt.Errorf("it has no %s", name)
	case bucket.RootPage() == 0: // a small one lies within its parent's page
		return bucket, nil
	}
	return bucket, p.checkTree(uint64(bucket.RootPage()))
}

func (p *pages) checkTree(id uint64) error {
	if p.seen[id] {
		return fmt.Errorf("page %d is used twice", id)
	}
	p.seen[id] = true
	header := make([]byte, pageHeaderSize)
	if _, err := p.file.ReadAt(header, int64(id)*p.size); err != nil {
		return fmt.Errorf("page %d cannot be read: %w", id, err)
	}
	flags, count := binary.NativeEndian.Uint16(header[8:]), int(binary.NativeEndian.Uint16(header[10:]))
	if flags == leafFlag {
		return nil
	}
	items := make([]byte, count*branchItemSize)
	if _, err := p.file.ReadAt(items, int64(id)*p.size+pageHeaderSize); err != nil || flags != branchFlag || count == 0 {
		return fmt.Errorf("page %d is not valid", id)
	}
	for item := range slices.Chunk(items, branchItemSize) {
		if err := p.checkTree(binary.NativeEndian.Uint64(item[8:])); err != nil {
			return err
		}
	}
	return nil
}
