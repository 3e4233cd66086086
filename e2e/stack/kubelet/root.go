package kubelet

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// mount is a file or directory of the host that a container sees.
type mount struct {
	source   string
	writable bool
}

// makeRoot lays out what the container sees as its root directory.
func (c *container) makeRoot(root string, image Image) error {
	if err := os.MkdirAll(root, 0o755); err != nil {
		return err
	}
	if err := unix.Mount("root", root, "tmpfs", 0, "mode=755"); err != nil {
		return fmt.Errorf("mounting %s: %w", root, err)
	}
	resolver := fmt.Sprintf("nameserver %s\nsearch %s.svc.cluster.local svc.cluster.local cluster.local\n"+
		"options ndots:5\n", c.pod.Network.Node(), c.pod.object.Namespace)
	err := writeFiles(root, map[string][]byte{
		"etc/resolv.conf": []byte(resolver),
		"etc/hosts":       fmt.Appendf(nil, "127.0.0.1 localhost\n%s %s\n", c.pod.network.address, c.pod.object.Name),
	})
	if err == nil && !image.FromScratch {
		err = errors.Join(os.Mkdir(root+"/tmp", 0o755), os.Chmod(root+"/tmp", 0o777|os.ModeSticky))
	}
	if err != nil {
		return err
	}
	mounts := c.mounts(image)
	for _, target := range slices.Sorted(maps.Keys(mounts)) { // a directory comes before what is in it
		if err := mounts[target].bindTo(filepath.Join(root, target)); err != nil {
			return fmt.Errorf("mounting %s: %w", target, err)
		}
	}
	return nil
}

func (c *container) mounts(image Image) map[string]mount {
	mounts := map[string]mount{"/proc": {source: "/proc"}}
	for _, device := range []string{"/dev/null", "/dev/urandom"} {
		mounts[device] = mount{device, true}
	}
	if image.HostPrograms {
		for _, path := range []string{"/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/libexec", "/usr/share"} {
			if _, err := os.Stat(path); err == nil {
				mounts[path] = mount{source: path}
			}
		}
	}
	for target, source := range image.Files {
		mounts[target] = mount{source: source}
	}
	for _, m := range c.spec.VolumeMounts {
		mounts[m.MountPath] = mount{filepath.Join(c.pod.volumeDir(m.Name), m.SubPath), true}
	}
	return mounts
}

func (m mount) bindTo(target string) error {
	info, err := os.Stat(m.source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else {
		err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o644))
	}
	if err == nil {
		err = unix.Mount(m.source, target, "", unix.MS_BIND, "")
	}
	if err == nil && !m.writable {
		err = unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	}
	return err
}

// removeRoot detaches a root directory with all that is mounted in it.
func removeRoot(root string) { _ = unix.Unmount(root, unix.MNT_DETACH) }

func writeFiles(dir string, files map[string][]byte) error {
	for name, data := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)); err != nil {
			return err
		}
	}
	return nil
}
