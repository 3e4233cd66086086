package main

import (
	"context"
	"io"
	"log"
	"net"
	"os"
)

// forward passes the connections to a socket of the host on to an address in the sandbox. It returns the socket's.
func forward(ctx context.Context, socket *os.File, target string) (string, error) {
	listener, err := net.FileListener(socket)
	if err != nil {
		return "", err
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go pipe(ctx, client, target)
		}
	}()
	return listener.Addr().String(), nil
}

func pipe(ctx context.Context, client net.Conn, target string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		log.Print(err)
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
