// Command image writes ralock's container image, in the format of `docker save`.
// It is a module of its own, to keep its library out of ralock's.
package main

import (
	"archive/tar"
	"bytes"
	"flag"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// The user and group of the image. The manifests in scripts/kubernetes have the number too.
const (
	id     = 65532
	user   = "65532:65532" // Kubernetes can check runAsNonRoot only of a number
	passwd = "root:x:0:0::/:/sbin/nologin\nralock:x:65532:65532::/var/lib/ralock:/sbin/nologin\n"
	group  = "root:x:0:\nralock:x:65532:\n"
)

// entry is a file, or with a final slash a directory.
type entry struct {
	path  string
	mode  int64
	owner int
	text  string
	from  string // a staged file, in place of text
}

var entries = []entry{
	{path: "etc/", mode: 0o755},
	{path: "etc/group", mode: 0o644, text: group},
	{path: "etc/passwd", mode: 0o644, text: passwd},
	{path: "run/", mode: 0o755},
	{path: "run/ralock/", mode: 0o755, owner: id},
	{path: "tmp/", mode: 0o1777},
	{path: "usr/", mode: 0o755},
	{path: "usr/bin/", mode: 0o755},
	{path: "usr/bin/ralock", mode: 0o755, from: "ralock"},
	{path: "usr/share/", mode: 0o755},
	{path: "usr/share/licenses/", mode: 0o755},
	{path: "usr/share/licenses/ralock/", mode: 0o755},
	{path: "usr/share/licenses/ralock/LICENSE", mode: 0o644, from: "LICENSE"},
	{path: "usr/share/licenses/ralock/NOTICES", mode: 0o644, from: "NOTICES"},
	{path: "var/", mode: 0o755},
	{path: "var/lib/", mode: 0o755},
	{path: "var/lib/ralock/", mode: 0o700, owner: id},
}

type release struct {
	stage, version, arch string
	created              time.Time
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("image: ")
	var r release
	flag.StringVar(&r.stage, "stage", ".", "the directory with ralock, LICENSE and NOTICES")
	flag.StringVar(&r.version, "version", "0.0.0", "ralock's version")
	flag.StringVar(&r.arch, "arch", "amd64", "the binary's GOARCH")
	created := flag.Int64("created", 0, "the time of the image and its files, in Unix seconds")
	out := flag.String("out", "image.tar", "the file to write")
	flag.Parse()
	r.created = time.Unix(*created, 0).UTC()
	if err := r.write(*out); err != nil {
		log.Fatal(err)
	}
}

func (r release) write(path string) error {
	tag, err := name.NewTag("ralock:" + strings.ReplaceAll(r.version, "+", "_")) // a tag may have no plus
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, r.config())
	if err != nil {
		return err
	}
	layer, err := r.layer()
	if err != nil {
		return err
	}
	image, err = mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: r.created}}})
	if err != nil {
		return err
	}
	return tarball.WriteToFile(path, tag, image)
}

func (r release) config() *v1.ConfigFile {
	return &v1.ConfigFile{
		OS: "linux", Architecture: r.arch, Created: v1.Time{Time: r.created}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       user,
			WorkingDir: "/",
			Entrypoint: []string{"/usr/bin/ralock"},
			// Without these, a user other than root would keep both elsewhere.
			Env:          []string{"PATH=/usr/bin", "RALOCK_DATA_DIR=/var/lib/ralock", "RALOCK_SOCKET=/run/ralock/ralock.sock"},
			ExposedPorts: map[string]struct{}{"7946/tcp": {}, "7946/udp": {}},
			Labels: map[string]string{
				"org.opencontainers.image.title":   "ralock",
				"org.opencontainers.image.version": r.version,
				"org.opencontainers.image.source":  "https://github.com/ralock/ralock",
			},
		},
	}
}

func (r release) layer() (v1.Layer, error) {
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	for _, e := range entries {
		if err := r.add(archive, e); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
}

func (r release) add(archive *tar.Writer, e entry) (err error) {
	content := []byte(e.text)
	if e.from != "" {
		content, err = os.ReadFile(filepath.Join(r.stage, e.from))
		if err != nil {
			return err
		}
	}
	header := tar.Header{Name: e.path, Mode: e.mode, Uid: e.owner, Gid: e.owner, Size: int64(len(content)), ModTime: r.created}
	if err := archive.WriteHeader(&header); err != nil {
		return err
	}
	_, err = archive.Write(content)
	return err
}
