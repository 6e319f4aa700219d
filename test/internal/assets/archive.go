package assets

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/gzip"
)

// archive writes the tree at root to a gzipped tar file. The same tree gives the same bytes, so images share layers.
// Every regular file gets the extra PAX records.
func archive(file, root, prefix string, records map[string]string) error {
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	zipped := gzip.NewWriter(out)
	writer := tar.NewWriter(zipped)
	err = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return err
		}
		link, _ := os.Readlink(path) // Empty for all but links.
		header, err := tar.FileInfoHeader(info, link)
		if err != nil {
			return err
		}
		header = &tar.Header{
			Name: prefix + path[len(root)+1:], Typeflag: header.Typeflag, Linkname: link,
			Mode: header.Mode, Size: header.Size, ModTime: time.Unix(0, 0),
		}
		if info.IsDir() {
			header.Name += "/"
		}
		if !info.Mode().IsRegular() {
			return writer.WriteHeader(header)
		}
		header.PAXRecords = records
		if err := writer.WriteHeader(header); err != nil {
			return err
		}
		content, err := os.Open(path)
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = io.Copy(writer, content)
		return err
	})
	return errors.Join(err, writer.Close(), zipped.Close(), out.Close())
}
