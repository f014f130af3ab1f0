package wit

// All that crosses to or from the host lies in blocks outside Go's heap, which the next call uses again.
//
// The host forbids a call to an import while it is inside cabi_realloc, and Go's collector and scheduler read the
// clock. So the functions that cabi_realloc reaches never allocate on Go's heap, and are nosplit, which leaves out the
// check at which a goroutine is preempted.

import "unsafe"

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

const firstBlockSize = 256 << 10

// The addresses are integers, so that the collector has nothing to follow.
type block struct{ start, size uintptr }

var (
	// The least size of a block doubles with its index, so these are enough for 4 GiB.
	blocks  [16]block
	current int
	used    uintptr
	// Whether a call has returned, so that the host has read all that the blocks hold.
	spent bool
	// False while Go's runtime starts.
	started bool
)

func init() { started = true }

//go:wasmexport cabi_realloc
//go:nosplit
func realloc(old unsafe.Pointer, oldSize, _, size uint32) unsafe.Pointer {
	if !started {
		// The runtime's first WASI call makes the adapter ask for its stack and state, which it keeps for good.
		return sbrk(uintptr(size))
	}
	fresh := allocate(uintptr(size))
	copy(unsafe.Slice((*byte)(fresh), size), unsafe.Slice((*byte)(old), oldSize))
	return fresh
}

// allocate gives memory that is aligned for any type, and valid until the host has read this call's result.
//
//go:nosplit
func allocate(size uintptr) unsafe.Pointer {
	if spent {
		current, used, spent = 0, 0, false
	}
	size = (size + 7) &^ 7
	for ; ; current, used = current+1, 0 {
		if blocks[current].size == 0 {
			grow(size)
		}
		if b := blocks[current]; size <= b.size-used {
			used += size
			return unsafe.Add(nil, b.start+used-size)
		}
	}
}

//go:nosplit
func grow(atLeast uintptr) {
	size := max(atLeast, firstBlockSize<<current)
	// sbrk does have a preemption check, which a pinned goroutine passes.
	procPin()
	start := sbrk(size)
	procUnpin()
	if start == nil {
		panic("out of memory")
	}
	blocks[current] = block{uintptr(start), size}
}

// result places a call's return value, and must be its last allocation.
func result[T any](value T) unsafe.Pointer {
	place := allocate(unsafe.Sizeof(value))
	*(*T)(place) = value
	spent = true
	return place
}
