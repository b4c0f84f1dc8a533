package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/azureblob" // registers azblob:
	_ "gocloud.dev/blob/s3blob"    // registers s3:
	"gocloud.dev/gcerrors"
)

// bucket is S3 or Azure Blob.
type bucket struct {
	*blob.Bucket
	timeout time.Duration
}

func openBucket(ctx context.Context, u *url.URL, timeout time.Duration) (Store, error) {
	bare := *u
	bare.Path = ""
	b, err := blob.OpenBucket(ctx, bare.String())
	if err != nil {
		return nil, permanentError{errors.New(sanitize(err))}
	}
	if u.Path != "/" {
		b = blob.PrefixedBucket(b, u.Path[1:]+"/")
	}
	return bucket{b, timeout}, nil
}

// quietly keeps AWS's client from printing a line for each answer that has no checksum.
func quietly() *blob.ReaderOptions {
	return &blob.ReaderOptions{BeforeRead: func(as func(any) bool) error {
		var options *[]func(*s3.Options)
		if as(&options) {
			*options = append(*options, func(o *s3.Options) { o.DisableLogOutputChecksumValidationSkipped = true })
		}
		return nil
	}}
}

var signature = regexp.MustCompile(`(?i)(sig|signature|token)=[^&\s"]+`)

// sanitize puts an error on one line, without what a URL in it may give away.
func sanitize(err error) string {
	text := strings.Join(strings.Fields(signature.ReplaceAllString(err.Error(), "$1=…")), " ")
	return strings.ToValidUTF8(text[:min(len(text), 500)], "")
}

// minBytesPerSecond is the bytes in a second below which a transfer counts as stalled.
const minBytesPerSecond = 32 << 10

// call limits the time of do, which says how many bytes it is about to move.
func (b bucket) call(outer context.Context, do func(ctx context.Context, moving func(size int64)) error) error {
	ctx, cancel := context.WithCancel(outer)
	defer cancel()
	timer := time.AfterFunc(b.timeout, cancel)
	defer timer.Stop()
	err := do(ctx, func(size int64) { timer.Reset(b.timeout + time.Duration(size/minBytesPerSecond)*time.Second) })
	switch code := gcerrors.Code(err); {
	case err == nil || errors.Is(err, ErrTooLarge) || outer.Err() != nil:
		return err
	case ctx.Err() != nil:
		return fmt.Errorf("the server has been silent for %s", b.timeout)
	case code == gcerrors.PermissionDenied || isBucketRefusal(err):
		return permanentError{errors.New(sanitize(err))}
	case code == gcerrors.NotFound && !isUnknownHost(err):
		return fs.ErrNotExist
	case code == gcerrors.FailedPrecondition:
		return fs.ErrExist
	}
	return errors.New(sanitize(err))
}

// isBucketRefusal reports whether the bucket is missing, elsewhere or forbidden, or the object archived. gocloud takes
// those for a missing file, or does not class them. It gives no type that covers both clouds and their sign-ins, so
// this tests the text for the services' own codes.
func isBucketRefusal(err error) bool { return bucketRefusal.MatchString(err.Error()) }

var bucketRefusal = regexp.MustCompile(
	`NoSuchBucket|ContainerNotFound|ObjectNotInActiveTier|StatusCode: (301|403)|RESPONSE 403`)

// isUnknownHost reports whether a name did not resolve. gocloud gives no type for that: it finds the same words in the
// text of Azure's error, and calls the file missing.
func isUnknownHost(err error) bool { return strings.Contains(err.Error(), "no such host") }

func (b bucket) Get(ctx context.Context, name string, limit int64) (data []byte, err error) {
	err = b.call(ctx, func(ctx context.Context, moving func(int64)) error {
		r, err := b.NewReader(ctx, name, quietly())
		if err != nil {
			return err
		}
		defer func() { _ = r.Close() }()
		moving(min(r.Size(), limit))
		data, err = readAll(r, r.Size(), limit)
		return err
	})
	return data, err
}

func (b bucket) write(ctx context.Context, name string, data []byte, once bool) error {
	return b.call(ctx, func(ctx context.Context, moving func(int64)) error {
		moving(int64(len(data)))
		return b.WriteAll(ctx, name, data, &blob.WriterOptions{
			ContentType: "application/octet-stream",
			IfNotExist:  once,
		})
	})
}

func (b bucket) Put(ctx context.Context, name string, data []byte) error {
	return b.write(ctx, name, data, false)
}

func (b bucket) Create(ctx context.Context, name string, data []byte) error {
	return b.write(ctx, name, data, true)
}

func (b bucket) Upload(ctx context.Context, name string, from *io.SectionReader) error {
	return b.call(ctx, func(ctx context.Context, moving func(int64)) error {
		moving(from.Size())
		// S3 takes 10,000 parts.
		return b.Bucket.Upload(ctx, name, rewound(from), &blob.WriterOptions{
			ContentType:    "application/octet-stream",
			BufferSize:     int(max(8<<20, from.Size()/9000)),
			MaxConcurrency: 2,
		})
	})
}

func (b bucket) Open(ctx context.Context, name string) (*os.File, error) {
	return download(func(keep func(io.Reader) error) error {
		return b.call(ctx, func(ctx context.Context, moving func(int64)) error {
			r, err := b.NewReader(ctx, name, quietly())
			if err != nil {
				return err
			}
			defer func() { _ = r.Close() }()
			moving(r.Size())
			return keep(r)
		})
	})
}

func (b bucket) Rename(ctx context.Context, from, to string) error {
	return b.call(ctx, func(ctx context.Context, moving func(int64)) error {
		// A copy of a missing file does not fail alike everywhere.
		found, err := b.Attributes(ctx, from)
		if err != nil {
			return err
		}
		moving(found.Size)
		if err := b.Copy(ctx, to, from, &blob.CopyOptions{BeforeCopy: keepSpaces}); err != nil {
			return err
		}
		return b.Bucket.Delete(ctx, from)
	})
}

// keepSpaces corrects the source of a copy, in which gocloud formats a space as a plus, which MinIO takes for a plus.
func keepSpaces(as func(any) bool) error {
	if input := new(s3.CopyObjectInput); as(&input) {
		*input.CopySource = strings.ReplaceAll(*input.CopySource, "+", "%20")
	}
	return nil
}

func (b bucket) List(ctx context.Context, folder string) (names []string, _ error) {
	entries, err := b.Entries(ctx, folder)
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names, err
}

func (b bucket) Entries(ctx context.Context, folder string) (entries []Entry, err error) {
	options := &blob.ListOptions{Prefix: strings.TrimPrefix(folder+"/", "./"), Delimiter: "/"}
	for token := blob.FirstPageToken; len(token) > 0 && err == nil; {
		err = b.call(ctx, func(ctx context.Context, _ func(int64)) (err error) {
			var page []*blob.ListObject
			page, token, err = b.ListPage(ctx, token, 1000, options)
			for _, o := range page {
				if o.Key != options.Prefix { // a console makes such an object for a folder
					entries = append(entries, Entry{path.Base(o.Key), o.IsDir, o.Size, objectStamp(o), o.ModTime})
				}
			}
			return err
		})
	}
	return entries, err
}

func objectStamp(o *blob.ListObject) string {
	return fmt.Sprintf("%d %d %x", o.Size, o.ModTime.UnixNano(), o.MD5)
}

// Describe asks for a list, as the times of a list and of a file have other precisions.
func (b bucket) Describe(ctx context.Context, name string) (e Entry, err error) {
	err = b.call(ctx, func(ctx context.Context, _ func(int64)) error {
		o, err := b.Bucket.List(&blob.ListOptions{Prefix: name, Delimiter: "/"}).Next(ctx)
		if err == nil && o.Key == name {
			e.Stamp = objectStamp(o)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	if err == nil && e.Stamp == "" {
		err = fs.ErrNotExist
	}
	return e, err
}

func (b bucket) Delete(ctx context.Context, name string) error {
	return b.call(ctx, func(ctx context.Context, _ func(int64)) error { return b.Bucket.Delete(ctx, name) })
}

func (b bucket) Close() { _ = b.Bucket.Close() }
