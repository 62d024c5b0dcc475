; The entry point that every compiled function shares, as a CPython fast-call builtin, and the
; way back into Python. `entry.py` fills in the sizes, and builds the tables.

; The leading fields of NumPy's array object, which are fixed by its ABI.
%Array = type { [$header_bytes x i8], ptr, i32, ptr, ptr, ptr, ptr, i32 }
; dtype, number of axes, sizes
%Spec = type { ptr, i64, ptr }
; run, parameter count, output count, specs (then the scratch's), where idle scratch waits,
; constants, callback, whether to release the interpreter lock
%Table = type { ptr, i64, i64, ptr, ptr, ptr, ptr, i64 }

; memory, its size
%Growable = type { ptr, i64 }

; The memory of growables between calls, for any function to use. Each block starts with its size.
@shelves = internal global [$shelves x ptr] zeroinitializer
@shelved.bytes = internal global i64 0

@PyArray_Type = external global i8
@PyExc_ValueError = external global ptr
@misfit = private constant [47 x i8] c"the arguments do not fit the compiled function\00"
@two_integers = private constant [3 x i8] c"nn\00"

declare ptr @PyArray_FromAny(ptr, ptr, i32, i32, i32, ptr)
declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyTuple_New(i64)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare void @PyErr_SetString(ptr, ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare ptr @PyErr_NoMemory()
declare ptr @PyErr_Occurred()
declare ptr @PyMem_RawRealloc(ptr, i64)
declare void @PyMem_RawFree(ptr)
declare i32 @memcmp(ptr, ptr, i64)

define internal ptr @data(ptr %array) alwaysinline {
  %field = getelementptr %Array, ptr %array, i64 0, i32 1
  %data = load ptr, ptr %field
  ret ptr %data
}

; A new array of this spec, or null.
define internal ptr @allocate(ptr %spec.at) {
  %spec = load %Spec, ptr %spec.at
  %dtype = extractvalue %Spec %spec, 0
  %axes.wide = extractvalue %Spec %spec, 1
  %sizes = extractvalue %Spec %spec, 2
  %axes = trunc i64 %axes.wide to i32
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr @PyArray_NewFromDescr(ptr @PyArray_Type, ptr %dtype, i32 %axes, ptr %sizes, ptr null, ptr null, i32 0, ptr null)
  ret ptr %array
}

; The argument as a contiguous, aligned array of this spec, or null.
define internal ptr @accept(ptr %argument, ptr %spec.at) {
entry:
  %spec = load %Spec, ptr %spec.at
  %dtype = extractvalue %Spec %spec, 0
  %axes = extractvalue %Spec %spec, 1
  %sizes = extractvalue %Spec %spec, 2
  ; Most arguments are such arrays already, which NumPy is slow to find out.
  %class.at = getelementptr i8, ptr %argument, i64 $class_offset
  %class = load ptr, ptr %class.at
  %is.array = icmp eq ptr %class, @PyArray_Type
  br i1 %is.array, label %inspect, label %convert
inspect:
  %dtype.at = getelementptr %Array, ptr %argument, i64 0, i32 6
  %given.dtype = load ptr, ptr %dtype.at
  %same.dtype = icmp eq ptr %given.dtype, %dtype
  %flags.at = getelementptr %Array, ptr %argument, i64 0, i32 7
  %flags = load i32, ptr %flags.at
  %layout = and i32 %flags, 257 ; Contiguous and aligned.
  %same.layout = icmp eq i32 %layout, 257
  %is.ready = and i1 %same.dtype, %same.layout
  br i1 %is.ready, label %hold, label %convert
hold:
  call void @Py_IncRef(ptr %argument)
  br label %check.axes
convert:
  call void @Py_IncRef(ptr %dtype)
  %converted = call ptr @PyArray_FromAny(ptr %argument, ptr %dtype, i32 0, i32 0, i32 257, ptr null)
  %unconverted = icmp eq ptr %converted, null
  br i1 %unconverted, label %failed, label %check.axes
check.axes:
  %array = phi ptr [%argument, %hold], [%converted, %convert]
  %axes.at = getelementptr %Array, ptr %array, i64 0, i32 2
  %given.narrow = load i32, ptr %axes.at
  %given.axes = sext i32 %given.narrow to i64
  %same.axes = icmp eq i64 %given.axes, %axes
  br i1 %same.axes, label %check.sizes, label %refuse
check.sizes:
  %sizes.at = getelementptr %Array, ptr %array, i64 0, i32 3
  %given.sizes = load ptr, ptr %sizes.at
  %bytes = mul i64 %axes, 8
  %order = call i32 @memcmp(ptr %given.sizes, ptr %sizes, i64 %bytes)
  %same.sizes = icmp eq i32 %order, 0
  br i1 %same.sizes, label %done, label %refuse
done:
  ret ptr %array
refuse:
  call void @Py_DecRef(ptr %array)
  call void @complain()
  br label %failed
failed:
  ret ptr null
}

define internal void @complain() {
  %kind = load ptr, ptr @PyExc_ValueError
  call void @PyErr_SetString(ptr %kind, ptr @misfit)
  ret void
}

; `self` is the array that holds the function's table. Gives a tuple of new arrays.
define ptr @unified_entry(ptr %self, ptr %arguments, i64 %count) {
entry:
  %table.at = call ptr @data(ptr %self)
  %table = load %Table, ptr %table.at
  %run = extractvalue %Table %table, 0
  %parameters = extractvalue %Table %table, 1
  %outputs = extractvalue %Table %table, 2
  %specs = extractvalue %Table %table, 3
  %idle.at = extractvalue %Table %table, 4
  %constants = extractvalue %Table %table, 5
  %callback = extractvalue %Table %table, 6
  %unlocks = extractvalue %Table %table, 7
  %last = add i64 %parameters, %outputs
  %total = add i64 %last, 1
  %arrays = alloca ptr, i64 %total
  %buffers = alloca ptr, i64 %total
  %fits = icmp eq i64 %count, %parameters
  br i1 %fits, label %next, label %refuse
refuse:
  call void @complain()
  ret ptr null

; Take a reference to an array for each parameter, each output and the scratch memory.
next:
  %i = phi i64 [0, %entry], [%i.next, %keep]
  %spec.at = getelementptr %Spec, ptr %specs, i64 %i
  %is.parameter = icmp slt i64 %i, %parameters
  br i1 %is.parameter, label %convert, label %find.idle
convert:
  %argument.at = getelementptr ptr, ptr %arguments, i64 %i
  %argument = load ptr, ptr %argument.at
  %converted = call ptr @accept(ptr %argument, ptr %spec.at)
  br label %got
find.idle:
  %is.scratch = icmp eq i64 %i, %last
  br i1 %is.scratch, label %reuse, label %make
reuse:
  ; The scratch changes hands atomically, as a free-threaded Python holds no lock here.
  %idle = atomicrmw xchg ptr %idle.at, ptr null acquire
  %has.idle = icmp ne ptr %idle, null
  br i1 %has.idle, label %got, label %make
make:
  %made = call ptr @allocate(ptr %spec.at)
  br label %got
got:
  %array = phi ptr [%converted, %convert], [%idle, %reuse], [%made, %make]
  %missing = icmp eq ptr %array, null
  br i1 %missing, label %release, label %keep
keep:
  %array.at = getelementptr ptr, ptr %arrays, i64 %i
  store ptr %array, ptr %array.at
  %data = call ptr @data(ptr %array)
  %buffer.at = getelementptr ptr, ptr %buffers, i64 %i
  store ptr %data, ptr %buffer.at
  %i.next = add i64 %i, 1
  %more = icmp slt i64 %i.next, %total
  br i1 %more, label %next, label %start

start:
  %is.long = icmp ne i64 %unlocks, 0
  br i1 %is.long, label %run.unlocked, label %run.locked
run.unlocked:
  %thread = call ptr @PyEval_SaveThread()
  %status.unlocked = call i32 %run(ptr %buffers, ptr %constants, ptr %callback)
  call void @PyEval_RestoreThread(ptr %thread)
  br label %ran
run.locked:
  %status.locked = call i32 %run(ptr %buffers, ptr %constants, ptr %callback)
  br label %ran
ran:
  %status = phi i32 [%status.unlocked, %run.unlocked], [%status.locked, %run.locked]
  ; Keep the scratch for the next call, in the place of any that another thread left there.
  %other = atomicrmw xchg ptr %idle.at, ptr %array acq_rel
  call void @Py_DecRef(ptr %other)
  ; A loop of NumPy's has no status. If it runs out of memory, it only sets Python's error.
  %error = call ptr @PyErr_Occurred()
  %no.error = icmp eq ptr %error, null
  %finished = icmp eq i32 %status, 0
  %succeeded = and i1 %finished, %no.error
  br i1 %succeeded, label %pack, label %release

pack:
  %tuple = call ptr @PyTuple_New(i64 %outputs)
  %no.tuple = icmp eq ptr %tuple, null
  br i1 %no.tuple, label %release, label %pack.test
pack.test:
  %j = phi i64 [%parameters, %pack], [%j.next, %pack.one]
  %packed = icmp eq i64 %j, %last
  br i1 %packed, label %release, label %pack.one
pack.one:
  %output.at = getelementptr ptr, ptr %arrays, i64 %j
  %output = load ptr, ptr %output.at
  %position = sub i64 %j, %parameters
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %position, ptr %output)
  %j.next = add i64 %j, 1
  br label %pack.test

; Drop the references that are still ours.
release:
  %held = phi i64 [%i, %got], [%last, %ran], [%last, %pack], [%parameters, %pack.test]
  %result = phi ptr [null, %got], [null, %ran], [null, %pack], [%tuple, %pack.test]
  br label %release.test
release.test:
  %k = phi i64 [0, %release], [%k.next, %release.one]
  %released = icmp eq i64 %k, %held
  br i1 %released, label %done, label %release.one
release.one:
  %held.at = getelementptr ptr, ptr %arrays, i64 %k
  %held.array = load ptr, ptr %held.at
  call void @Py_DecRef(ptr %held.array)
  %k.next = add i64 %k, 1
  br label %release.test
done:
  ret ptr %result
}

; Calls `callback(number, addresses)`. Gives 1, with the exception left set, if it raises.
define i32 @unified_host(ptr %callback, i64 %number, ptr %addresses) {
  %lock = call i32 @PyGILState_Ensure()
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %callback, ptr @two_integers, i64 %number, ptr %addresses)
  call void @Py_DecRef(ptr %result)
  call void @PyGILState_Release(i32 %lock)
  %raised = icmp eq ptr %result, null
  %status = zext i1 %raised to i32
  ret i32 %status
}

; Puts a block, or null, on a shelf. Gives what was there, as a `%Growable`.
define internal %Growable @exchange(i64 %shelf, ptr %new) {
entry:
  %shelf.at = getelementptr ptr, ptr @shelves, i64 %shelf
  %old = atomicrmw xchg ptr %shelf.at, ptr %new acq_rel
  %is.empty = icmp eq ptr %old, null
  br i1 %is.empty, label %nothing, label %taken
nothing:
  ret %Growable zeroinitializer
taken:
  %size = load i64, ptr %old
  atomicrmw sub ptr @shelved.bytes, i64 %size monotonic
  %half = insertvalue %Growable poison, ptr %old, 0
  %whole = insertvalue %Growable %half, i64 %size, 1
  ret %Growable %whole
}

; Makes room for what is needed, from the shelf at first. Gives 1, with MemoryError set, if it cannot.
define i32 @unified_grow(ptr %growable, i64 %shelf, i64 %needed) {
entry:
  %size.at = getelementptr %Growable, ptr %growable, i64 0, i32 1
  %held = load ptr, ptr %growable
  %is.new = icmp eq ptr %held, null
  br i1 %is.new, label %reuse, label %grow
reuse:
  %kept = call %Growable @exchange(i64 %shelf, ptr null)
  store %Growable %kept, ptr %growable
  %kept.size = extractvalue %Growable %kept, 1
  %fits = icmp uge i64 %kept.size, %needed
  br i1 %fits, label %done, label %grow
grow:
  %twice = shl i64 %needed, 1
  %size = add i64 %twice, 8 ; On a shelf, it has to hold its size.
  %old = load ptr, ptr %growable
  %new = call ptr @PyMem_RawRealloc(ptr %old, i64 %size)
  %refused = icmp eq ptr %new, null
  br i1 %refused, label %failed, label %grown
grown:
  store ptr %new, ptr %growable
  store i64 %size, ptr %size.at
  br label %done
done:
  ret i32 0
failed:
  %lock = call i32 @PyGILState_Ensure()
  call ptr @PyErr_NoMemory()
  call void @PyGILState_Release(i32 %lock)
  ret i32 1
}

; Keeps the memory for a later call, or frees it if the shelves would then hold too much.
define void @unified_release(ptr %growable, i64 %shelf) {
entry:
  %both = load %Growable, ptr %growable
  %memory = extractvalue %Growable %both, 0
  %size = extractvalue %Growable %both, 1
  %is.unused = icmp eq ptr %memory, null
  br i1 %is.unused, label %done, label %weigh
weigh:
  %before = atomicrmw add ptr @shelved.bytes, i64 %size monotonic
  %after = add i64 %before, %size
  %has.room = icmp ule i64 %after, $most_kept_bytes
  br i1 %has.room, label %keep, label %drop
keep:
  store i64 %size, ptr %memory
  %displaced = call %Growable @exchange(i64 %shelf, ptr %memory)
  %other = extractvalue %Growable %displaced, 0
  call void @PyMem_RawFree(ptr %other)
  br label %done
drop:
  atomicrmw sub ptr @shelved.bytes, i64 %size monotonic
  call void @PyMem_RawFree(ptr %memory)
  br label %done
done:
  ret void
}
