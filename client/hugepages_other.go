//go:build !linux

package client

func adviseHugePages([]byte) {}
