//go:build linux

package lab

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// object has those fields of a Kubernetes object that the lab acts on.
type object struct {
	Kind     string
	Metadata struct{ Name, Namespace string }
	Spec     struct {
		PublishNotReadyAddresses  bool
		Replicas, MinReadySeconds int
		PodManagementPolicy       string
		Template                  struct{ Spec podSpec }
		JobTemplate               *object
	}
}

type podSpec struct {
	TerminationGracePeriodSeconds int
	SecurityContext               struct{ RunAsUser, RunAsGroup, FSGroup *int }
	Containers                    []containerSpec
	Volumes                       []volume
}

type containerSpec struct {
	Image         string
	Command, Args []string
	Env           []struct {
		Name, Value string
		ValueFrom   struct{ FieldRef struct{ FieldPath string } }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	ReadinessProbe, LivenessProbe *probe
	SecurityContext               struct{ ReadOnlyRootFilesystem bool }
	VolumeMounts                  []volumeMount
}

type volumeMount struct {
	Name, MountPath string
	ReadOnly        bool
}

// volume with no source is an emptyDir.
type volume struct {
	Name     string
	HostPath *struct{ Path string }
	Secret   *struct {
		SecretName  string
		DefaultMode os.FileMode
	}
}

type probe struct {
	HTTPGet                                         *struct{ Path, Port string }
	Exec                                            *struct{ Command []string }
	PeriodSeconds, TimeoutSeconds, FailureThreshold int
}

func manifest(t *testing.T, file, kind string) object {
	text, err := os.ReadFile(filepath.Join("..", file))
	must(t, err)
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var o object
		must(t, yaml.Unmarshal([]byte(document), &o))
		if o.Kind == kind {
			return o
		}
	}
	t.Fatalf("%s has no %s", file, kind)
	return object{}
}

// image is an unpacked container image.
type image struct {
	root   string
	Config struct {
		User            string
		Entrypoint, Env []string
	}
}

func unpack(t *testing.T, archive string) image {
	parts, i := t.TempDir(), image{root: t.TempDir()}
	read := func(name string, into any) {
		text, err := os.ReadFile(filepath.Join(parts, name))
		must(t, err)
		must(t, json.Unmarshal(text, into))
	}
	host(t, "tar", "-xf", archive, "-C", parts)
	var index [1]struct {
		Config string
		Layers []string
	}
	read("manifest.json", &index)
	read(index[0].Config, &i)
	for _, layer := range index[0].Layers {
		host(t, "tar", "--numeric-owner", "-xpf", filepath.Join(parts, layer), "-C", i.root)
	}
	must(t, os.Chmod(i.root, 0o755))
	return i
}
