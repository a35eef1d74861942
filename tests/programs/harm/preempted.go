// Only the signal by which Go preempts a goroutine lets this end.
package main

import (
	"fmt"
	_ "os/user"
	"runtime"
	"time"
)

func spin() {
	for {
	}
}

func main() {
	go spin()
	time.Sleep(50 * time.Millisecond)
	runtime.GC()
	fmt.Println("done")
}
