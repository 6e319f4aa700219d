// Command overlay is a mirror of files that has its own content for some paths, and sends every other request on to the lab's.
//
//	overlay LISTEN FOLDER MIRROR
//
// The first part of a request's path is dropped, so that a scenario can give the mirror an address that no cache knows.
package main

import (
	"io/fs"
	"log"
	"net/http"
	"os"
	"time"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: overlay LISTEN FOLDER MIRROR")
	}
	own, mirror := os.DirFS(os.Args[2]), os.Args[3]
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{unique}/{path...}", func(w http.ResponseWriter, r *http.Request) {
		path := r.PathValue("path")
		if _, err := fs.Stat(own, path); err != nil {
			http.Redirect(w, r, mirror+"/"+path, http.StatusFound)
			return
		}
		http.ServeFileFS(w, r, own, path)
	})
	server := http.Server{Addr: os.Args[1], Handler: routes, ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}
