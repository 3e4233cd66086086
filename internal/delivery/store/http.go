package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
)

// Server is a Store's two ports.
type Server struct {
	Store *Store
	// Authorize returns who a token is, or a storeapi.Refusal unless it allows a verb: create or delete.
	Authorize func(ctx context.Context, token, verb string) (user string, err error)
	Log       *slog.Logger
}

// Reads returns the handler of the port that Fission downloads from.
func (s Server) Reads() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET "+storeurl.ArchivePath+"{sum}", s.handle("", s.get))
	return mux
}

// Writes returns the handler of the port that wants a token.
func (s Server) Writes() http.Handler {
	mark := func(in Folder) handler {
		return func(_ http.ResponseWriter, r *http.Request) error {
			return s.Store.mark(r.Context(), in, r.PathValue("sum"))
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET "+storeurl.ArchivePath+"{sum}", s.handle("create", s.get)) // for promote and status
	mux.HandleFunc("PUT "+storeurl.ArchivePath+"{sum}", s.handle("create", s.put))
	mux.HandleFunc("POST "+storeurl.ArchivePath+"{sum}/claim", s.handle("create", mark(claims)))
	mux.HandleFunc("POST "+storeurl.ArchivePath+"{sum}/pin", s.handle("create", mark(pins)))
	mux.HandleFunc("POST "+storeapi.CollectPath, s.handle("delete", s.collect))
	return mux
}

type handler func(http.ResponseWriter, *http.Request) error

func (s Server) handle(verb string, next handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var user string
		var err error
		sum := r.PathValue("sum")
		if verb != "" {
			user, err = s.Authorize(r.Context(), r.Header.Get(storeapi.TokenHeader), verb)
		}
		if err == nil && sum != "" && !isSum(sum) {
			err = storeapi.Refusal{Status: http.StatusBadRequest, Message: "an archive's name is its SHA-256, in hex"}
		}
		if err == nil {
			err = next(w, r)
		}
		if err != nil || r.Method == http.MethodPut || verb == "delete" {
			s.Log.Info(r.Pattern, "archive", fmt.Sprintf("%.16s", sum), "user", user, "error", err)
		}
		if err != nil {
			refuse(w, err)
		}
	}
}

func refuse(w http.ResponseWriter, err error) {
	refusal, isRefusal := errors.AsType[storeapi.Refusal](err)
	switch {
	case isRefusal:
		http.Error(w, refusal.Message, refusal.Status)
	case errors.Is(err, fs.ErrNotExist):
		storeapi.WriteAbsent(w)
	case errors.Is(err, errWrongHash):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, ErrFull):
		http.Error(w, err.Error()+"; free some with `fission-krm gc --store --yes`, or give the store more room",
			http.StatusInsufficientStorage)
	default: // The cause may name the bucket, or its account.
		http.Error(w, "the store has failed; its log says why", http.StatusInternalServerError)
	}
}

func (s Server) get(w http.ResponseWriter, r *http.Request) error {
	content, file, err := s.Store.Backend.Open(r.Context(), archives, r.PathValue("sum"))
	if err != nil {
		return err
	}
	defer content.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", file.Modified, content)
	return nil
}

// maxArchive leaves room for the headers of a zip of the most source that a render takes.
const maxArchive = 2 * source.MaxSize

func (s Server) put(_ http.ResponseWriter, r *http.Request) error {
	if r.ContentLength <= 0 || r.ContentLength > maxArchive {
		return storeapi.Refusal{Status: http.StatusBadRequest, Message: "an archive needs a length, of up to 4 GiB"}
	}
	err := s.Store.put(r.Context(), r.PathValue("sum"), r.Body, r.ContentLength)
	_, _ = io.Copy(io.Discard, r.Body) // A client that is still sending would see a broken connection, and no reason.
	return err
}

func (s Server) collect(w http.ResponseWriter, r *http.Request) error {
	var collection storeapi.Collection
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 32<<20)).Decode(&collection); err != nil {
		return storeapi.Refusal{Status: http.StatusBadRequest, Message: err.Error()}
	}
	collected, err := s.Store.collect(r.Context(), collection)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(collected)
}

// Run serves both ports until ctx ends, and then lets the requests under way finish.
func (s Server) Run(ctx context.Context, readAddress, writeAddress string) error {
	failed := make(chan error, 2)
	for _, port := range []struct {
		address string
		handler http.Handler
	}{{readAddress, s.Reads()}, {writeAddress, s.Writes()}} {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", port.address)
		if err != nil {
			return err
		}
		server := &http.Server{
			Handler: port.handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute,
			ReadTimeout: time.Hour, WriteTimeout: time.Hour,
		}
		defer server.Shutdown(context.WithoutCancel(ctx)) //nolint:errcheck // The Pod's grace period bounds it.
		go func() { failed <- server.Serve(listener) }()
		s.Log.Info("listening", "address", listener.Addr().String())
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}
