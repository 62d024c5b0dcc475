"""The sizes and costs at which the compiler changes its ways. They affect only rounding.

Read them as `tuning.NAME`, and never import one by name: the fuzzer changes them here, to take
small programs down the paths for large ones.
"""

# What formulas cost, in units of an addition

#: The divider takes several cycles for each vector.
DIVISION_COST = 4
#: It shares the divider, and is slower still.
SQUARE_ROOT_COST = 6
#: A function such as `exp`, a C call, or a division of integers: tens of instructions.
FUNCTION_COST = 20

# Formulas

#: Whole powers up to this are products. Each further product would add a rounding.
LARGEST_MULTIPLIED_POWER = 4
#: So are those up to this, with the roundings put back. Beyond it, a logarithm is as quick.
LARGEST_CORRECTED_POWER = 32
#: A polynomial with more coefficients is two chains, so that one hides the other's latency.
LONGEST_HORNER_CHAIN = 7

# Lowering: which values are stored

#: A costlier value is stored, as it would be computed again for each element it is broadcast to.
COSTLIEST_BROADCAST_FORMULA = 2
#: A costlier value with several users is stored, as each of them would compute it again.
COSTLIEST_SHARED_FORMULA = 9
#: So is one with more strided loads from one buffer. Two may be the parts of complex numbers.
MOST_SHARED_LOADS_WITH_GAPS = 2
#: A costlier value is stored in any case, so that a long chain of ops is not one huge kernel.
COSTLIEST_FORMULA = 150
#: A costlier integer is not examined for whether it rises evenly, which keeps that search short.
COSTLIEST_RAMP = 60
#: A constant up to this size becomes a literal if its elements are equal. Looking takes time.
LARGEST_UNIFORM_CONSTANT = 64
#: A part this many times smaller than an array is read early, to let the array be updated in place.
SMALL_PART_RATIO = 4
#: A read moves ahead of an update with at most this many nodes, which keeps the search short.
MOST_MOVED_NODES = 200
#: Larger kernels run out of registers, and take LLVM more than linear time.
COSTLIEST_KERNEL = 400
#: Each store in a loop holds registers too.
MOST_STORES = 16
#: A kernel without loops may have more, as it keeps nothing in registers for long.
MOST_SCALAR_STORES = 128
#: Where this many windows overlap, their terms are written out, and their indices found only once.
MOST_UNROLLED_OVERLAPS = 9

# Lowering: matrix products

#: Products with fewer multiplications are left to loops, which fuse with their neighbours.
SMALLEST_TILED_PRODUCT = 512
#: A right operand this small is used where it lies, as it fits the first-level cache.
LARGEST_UNPACKED_BYTES = 32_768
#: So is one that serves only this many rows, which would not repay a copy.
MOST_ROWS_UNPACKED = 12
#: For more rows than this, the right operand is packed once, and not by each task that needs it.
MOST_ROWS_PACKING_IN_TASKS = 512
#: A shorter axis of rows leaves tiles short, so they run on into the next axis.
FEWEST_EVEN_ROWS = 24
#: Finding each row of such a tile takes time, so it must have this many terms.
FEWEST_TERMS_IN_UNEVEN_ROWS = 128
#: A product that is then transposed is computed the other way round, if it fills its tiles so.
FEWEST_ROWS_AS_COLUMNS = 32
#: A sum this long is taken in parts, as a small result gives threads nothing else to share.
SHORTEST_SPLIT_SUM = 2048
#: Each part has a copy of the result, so that must be small.
LARGEST_SPLIT_RESULT = 8192
#: The parts have to be added up afterwards.
MOST_SUM_PARTS = 32

# Lowering: solves and factorisations

#: The work on a matrix up to this side is spelt out. Its code grows with the cube of the side.
LARGEST_SPELT_OUT_MATRIX = 6
#: Outside a loop, calling LAPACK for fewer matrices takes too little time to repay that code.
FEWEST_SPELT_OUT_MATRICES = 16

# Memory

#: Inside a loop, a buffer up to this size is a local variable, which LLVM can keep in registers.
LARGEST_LOCAL_BYTES = 128
#: Local variables lie on the stack, of which a thread may have little.
MOST_STACK_BYTES = 2**17
#: The memory of results this large is recycled. Below it, the allocator does that by itself.
LEAST_RECYCLED_BYTES = 2**17
#: One for the result that the caller still holds, as in `x = f(x)`, and one for the next.
MOST_RECYCLED_BLOCKS = 2
#: The memory of a loop's history is kept for later calls, which would else fault in each page.
MOST_KEPT_HISTORIES = 64
#: That is for the whole process. Up to half of it has never been touched, and takes no memory.
MOST_KEPT_HISTORY_BYTES = 2**29

# Loop nests

#: So few elements are quicker one by one than shuffled in and out of a vector.
MOST_UNROLLED_POINTS = 4
#: A shorter loop runs to its end under its mask, as that is quicker than finding where to stop.
SHORTEST_LIMITED_LOOP = 12
#: The vector loop is cut where a padded operand begins or ends. Each part is code of its own.
MOST_SEGMENTS = 7
#: The cost, in vector ops, of loading or storing one lane on its own.
SCATTERED_MOVE_COST = 1.5
#: The cost, in vector ops, of reducing the lanes of a vector to one value.
LANE_REDUCTION_COST = 4
#: An operand is copied into a better layout if each element is then used this often.
LEAST_REUSE = 8
#: In a smaller kernel, neither such a copy nor bands would repay their overhead.
SMALLEST_REARRANGED_KERNEL = 1024
#: A reduction this short runs inside the vector loop, where its total stays in a register.
SHORT_REDUCTION = 64
#: So does any reduction, if the vector loop has only this many vectors to pass over.
FEW_VECTORS = 4
#: A float32 sum with more terms in each lane is accumulated in float64, to stay accurate.
LONGEST_FLOAT32_SUM = 32
#: Bodies of up to this many nodes work on two registers at a time, to hide latency.
LARGEST_UNROLLED_BODY = 120
#: Inside a loop, calling a kernel over this few elements would cost more than the kernel does.
LARGEST_INLINED_DOMAIN = 64
#: The loops of such a kernel are unrolled, if that gives no more lines of IR than this.
MOST_UNROLLED_LINES = 300
#: This many binary searches hide each other's latency, and still fit in the registers.
INTERLEAVED_SEARCHES = 4
#: A search for the least few elements gathers this many more between sorts, to spread their cost.
FEWEST_SPARE_CANDIDATES = 24

# Long programs

#: Kernels that differ only in their numbers get at most this many versions. More share one.
MOST_VERSIONS_BY_LITERALS = 3
#: Each copy of a function such as `sin` takes milliseconds to compile. Beyond these, one is called.
MOST_EXPANDED_FUNCTIONS = 32
#: A kernel over more elements has its own copies in any case, as a call spills its registers.
LARGEST_CALLING_DOMAIN = 256
#: A `run` of more lines and no loops is not optimised. It only calls, so that gains little.
LONGEST_OPTIMISED_DRIVER = 1000

# Bands of columns

#: A loop whose steps are this long fetches a line for each element, so it reads in bands.
CACHE_LINE_BYTES = 64
#: This many float32 columns use the whole of each line.
WIDEST_BAND = 16
#: A smaller block is no quicker than its elements one by one.
SMALLEST_TRANSPOSED_BLOCK = 4
#: Shorter columns stay in the first-level cache, where transposing would not repay its compiling.
SHORTEST_TRANSPOSED_COLUMN = 128
#: The transposed copy of a band lies on the stack.
WIDEST_TRANSPOSED_BAND = 64
#: A narrower band would hold no block to transpose.
NARROWEST_BAND = SMALLEST_TRANSPOSED_BLOCK
#: Columns that outgrow the cache gain even from a band whose width is no power of two.
SHORTEST_COLUMN_IN_ODD_BANDS = SHORTEST_TRANSPOSED_COLUMN

# Tiles of matrix products

#: A tile is as wide as leaves registers for this many rows, which share each load.
USUAL_TILE_ROWS = 6
#: Each row takes a general register.
MOST_TILE_ROWS = 8
#: This many terms of a panel stay in the first-level cache.
BLOCK_DEPTH = 256
#: The rows of this many tiles stay in the second-level cache.
BLOCK_TILES = 24
#: So does their part of the result, for this many panels.
GROUP_PANELS = 16
#: Terms of the left operand that lie this far apart crowd into a few sets of the cache.
SHORTEST_PACKED_STRIDE_BYTES = 1024
#: Packing them pays if they then serve this many panels.
FEWEST_PANELS_SHARING_A_COPY = 4
#: A larger operand or result does not stay in the second-level cache, so it is fetched ahead.
LARGEST_CACHED_BYTES = 2**19
#: That pays if the tiles that share a panel add up this many terms meanwhile.
FEWEST_TERMS_HIDING_A_FETCH = 2048
#: A tile's loop adds up to this many terms at a time, to spread the cost of looping.
MOST_UNROLLED_TERMS = 4
#: Tiles that do this much of a product get code that suits its strides.
LEAST_HOT_SHARE = 0.25
#: That code is slower to compile, so they must also take this long.
LEAST_HOT_CYCLES = 100_000

# Loops of steps

#: LLVM's passes for loops take about a second over this many, and more than that in proportion.
MOST_OPTIMISED_INSTRUCTIONS = 10_000

# Threads

#: Less work, about fifteen microseconds, is done before other threads could help.
LEAST_SHARED_CYCLES = 45_000
#: A shorter task would not repay handing it out.
LEAST_TASK_CYCLES = 10_000
#: No kernel has more tasks than this, so more threads would be idle.
MOST_TASKS = 64
#: With this many tasks the load is even, so no other way to cut the work is sought.
ENOUGH_TASKS = 8
#: For work that goes row by row, as each task of a sort has scratch memory of its own.
MOST_ROW_TASKS = 16
#: Each task of a Fourier transform computes its own roots of unity, which takes as long as a row.
FEWEST_TRANSFORMS_IN_A_TASK = 8
#: For a longer row NumPy may find no memory, which it can report only on the caller's thread.
LONGEST_SHARED_TRANSFORM = 2**17
#: An idle thread lets others have its core this often. A poll takes some tens of nanoseconds.
POLLS_BETWEEN_YIELDS = 256
#: It sleeps only after this many, as waking it takes longer than a small kernel does.
POLLS_BEFORE_SLEEP = 16_384

# Running. Work is a rough count of operations, as in `Plan.work`

#: Shorter runs keep the interpreter lock: getting it back can take longer than they do.
LEAST_WORK_UNLOCKED = 100_000
#: This much takes between a millisecond and a fifth of a second, so Ctrl-C is prompt and cheap.
WORK_BETWEEN_SIGNAL_CHECKS = 4_000_000
#: A loop of unknown length counts as a long one.
ASSUMED_LOOP_LENGTH = 100_000
#: Inside a loop, a profile's clock would take longer to read than less work takes to do.
LEAST_CLOCKED_WORK = 20_000
