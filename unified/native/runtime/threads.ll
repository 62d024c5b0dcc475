; The pool of threads that shares out the tasks of large kernels.
;
; The caller invites some workers, and starts on the tasks itself. Each thread has a range of its
; own, so that it meets the same memory from one kernel to the next, and then helps with the
; others'. So a worker that is slow to wake delays nobody. What a task computes does not depend on
; who runs it. A worker waits a moment for more work, and then sleeps on its lock.

; state, next task, end of its tasks, lock; then padding, to keep each on cache lines of its own.
; The states are 0: waiting, 1: asleep, 2: invited, 3: working. Seat 0 is the caller's.
%Seat = type { i64, i64, i64, ptr, [12 x i64] }
; task function, its argument, number of threads
%Job = type { ptr, ptr, i64 }

@seats = internal global [$most_threads x %Seat] zeroinitializer, align 128
@job = internal global %Job zeroinitializer, align 128
@taken = internal global i64 0, align 128
@workers = internal global i64 0

declare $c_long @PyThread_start_new_thread(ptr, ptr)
declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare i32 @yield_core()

; One short wait of many. Yielding is a system call, which would delay the answer to a quick one.
define internal void @linger(i64 %polls) {
entry:
  $pause
  %since = urem i64 %polls, $polls_between_yields
  %due = icmp eq i64 %since, 0
  br i1 %due, label %yield, label %done
yield:
  call i32 @yield_core()
  br label %done
done:
  ret void
}

define internal void @run.tasks(i64 %own) noinline {
entry:
  %job = load %Job, ptr @job
  %function = extractvalue %Job %job, 0
  %argument = extractvalue %Job %job, 1
  %threads = extractvalue %Job %job, 2
  br label %visit
visit:
  %visited = phi i64 [0, %entry], [%visited.next, %leave]
  %unwrapped = add i64 %own, %visited
  %seat = urem i64 %unwrapped, %threads
  %next.at = getelementptr %Seat, ptr @seats, i64 %seat, i32 1
  %end.at = getelementptr %Seat, ptr @seats, i64 %seat, i32 2
  %end = load i64, ptr %end.at
  br label %claim
claim:
  %task = atomicrmw add ptr %next.at, i64 1 monotonic
  %exists = icmp slt i64 %task, %end
  br i1 %exists, label %run, label %leave
run:
  call void %function(ptr %argument, i64 %task)
  br label %claim
leave:
  %visited.next = add i64 %visited, 1
  %more = icmp slt i64 %visited.next, %threads
  br i1 %more, label %visit, label %done
done:
  ret void
}

define internal void @work(ptr %number) {
entry:
  %own = ptrtoint ptr %number to i64
  %state.at = getelementptr %Seat, ptr @seats, i64 %own, i32 0
  %lock.at = getelementptr %Seat, ptr @seats, i64 %own, i32 3
  br label %look
look:
  %polls = phi i64 [0, %entry], [0, %join], [0, %accept], [%polls.next, %wait], [0, %retire], [0, %sleep]
  %state = load atomic i64, ptr %state.at monotonic, align 8
  %invited = icmp eq i64 %state, 2
  br i1 %invited, label %accept, label %wait
accept:
  %acceptance = cmpxchg ptr %state.at, i64 2, i64 3 acquire monotonic
  %accepted = extractvalue { i64, i1 } %acceptance, 1
  br i1 %accepted, label %join, label %look
join:
  call void @run.tasks(i64 %own)
  store atomic i64 0, ptr %state.at release, align 8
  br label %look
wait:
  %polls.next = add i64 %polls, 1
  call void @linger(i64 %polls.next)
  %patient = icmp slt i64 %polls.next, $polls_before_sleep
  br i1 %patient, label %look, label %retire
retire:
  %retirement = cmpxchg ptr %state.at, i64 0, i64 1 acq_rel monotonic
  %retired = extractvalue { i64, i1 } %retirement, 1
  br i1 %retired, label %sleep, label %look
sleep:
  %lock = load ptr, ptr %lock.at
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %look
}

; Starts workers until there are this many threads, if it can. Gives how many there are to use.
define internal i64 @hire(i64 %wanted) {
entry:
  br label %count
count:
  %workers = load i64, ptr @workers
  %threads = add i64 %workers, 1
  %enough = icmp sge i64 %threads, %wanted
  br i1 %enough, label %done, label %prepare
prepare:
  %lock = call ptr @PyThread_allocate_lock()
  %no.lock = icmp eq ptr %lock, null
  br i1 %no.lock, label %done, label %start
start:
  call i32 @PyThread_acquire_lock(ptr %lock, i32 0)
  %state.at = getelementptr %Seat, ptr @seats, i64 %threads, i32 0
  %lock.at = getelementptr %Seat, ptr @seats, i64 %threads, i32 3
  store i64 0, ptr %state.at
  store ptr %lock, ptr %lock.at
  %number = inttoptr i64 %threads to ptr
  %identity = call $c_long @PyThread_start_new_thread(ptr @work, ptr %number)
  %refused = icmp eq $c_long %identity, -1
  br i1 %refused, label %done, label %hired
hired:
  store i64 %threads, ptr @workers
  br label %count
done:
  %usable = select i1 %enough, i64 %wanted, i64 %threads
  ret i64 %usable
}

; Calls `function(argument, task)` for each task, on at most this many threads.
define void @unified_share(ptr %function, ptr %argument, i64 %tasks, i64 %allowed) {
entry:
  %several = icmp sgt i64 %allowed, 1
  br i1 %several, label %take, label %alone
take:
  ; If another caller has the pool, the cores are busy anyway.
  %was.taken = atomicrmw xchg ptr @taken, i64 1 acquire
  %free = icmp eq i64 %was.taken, 0
  br i1 %free, label %post, label %alone
alone:
  %task = phi i64 [0, %entry], [0, %take], [%task.next, %alone]
  call void %function(ptr %argument, i64 %task)
  %task.next = add i64 %task, 1
  %tasks.left = icmp slt i64 %task.next, %tasks
  br i1 %tasks.left, label %alone, label %done

post:
  %few = icmp slt i64 %tasks, %allowed
  %wanted = select i1 %few, i64 %tasks, i64 %allowed
  %threads = call i64 @hire(i64 %wanted)
  %job.0 = insertvalue %Job poison, ptr %function, 0
  %job.1 = insertvalue %Job %job.0, ptr %argument, 1
  %job = insertvalue %Job %job.1, i64 %threads, 2
  store %Job %job, ptr @job
  br label %deal
deal:
  %i = phi i64 [0, %post], [%i.next, %deal]
  %first = phi i64 [0, %post], [%end, %deal]
  %i.next = add i64 %i, 1
  %scaled = mul i64 %tasks, %i.next
  %end = udiv i64 %scaled, %threads
  %next.at = getelementptr %Seat, ptr @seats, i64 %i, i32 1
  %end.at = getelementptr %Seat, ptr @seats, i64 %i, i32 2
  store i64 %first, ptr %next.at
  store i64 %end, ptr %end.at
  %undealt = icmp slt i64 %i.next, %threads
  br i1 %undealt, label %deal, label %invite.next

invite.next:
  %j.last = phi i64 [0, %deal], [%j, %invite], [%j, %wake]
  %j = add i64 %j.last, 1
  %uninvited = icmp slt i64 %j, %threads
  br i1 %uninvited, label %invite, label %run
invite:
  %state.at = getelementptr %Seat, ptr @seats, i64 %j, i32 0
  %state = atomicrmw xchg ptr %state.at, i64 2 acq_rel
  %asleep = icmp eq i64 %state, 1
  br i1 %asleep, label %wake, label %invite.next
wake:
  %lock.at = getelementptr %Seat, ptr @seats, i64 %j, i32 3
  %lock = load ptr, ptr %lock.at
  call void @PyThread_release_lock(ptr %lock)
  br label %invite.next
run:
  call void @run.tasks(i64 0)
  br label %dismiss.next

; Withdraw each invitation that was not accepted, and wait for the workers that came.
dismiss.next:
  %k.last = phi i64 [0, %run], [%k, %dismiss]
  %k = add i64 %k.last, 1
  %undismissed = icmp slt i64 %k, %threads
  br i1 %undismissed, label %dismiss, label %release
dismiss:
  %polls = phi i64 [1, %dismiss.next], [%polls.next, %wait]
  %seat.at = getelementptr %Seat, ptr @seats, i64 %k, i32 0
  %withdrawal = cmpxchg ptr %seat.at, i64 2, i64 0 acquire acquire
  %found = extractvalue { i64, i1 } %withdrawal, 0
  %working = icmp eq i64 %found, 3
  br i1 %working, label %wait, label %dismiss.next
wait:
  call void @linger(i64 %polls)
  %polls.next = add i64 %polls, 1
  br label %dismiss
release:
  store atomic i64 0, ptr @taken release, align 8
  br label %done
done:
  ret void
}

; For the child of a fork, which has none of the workers.
define void @unified_forget_workers() {
  store i64 0, ptr @workers
  store i64 0, ptr @taken
  ret void
}
