/* Records the values that instrumented code loads, stores and compares.
 *
 * LLVM's SanitizerCoverage makes the code call these functions. Each program or library has its own
 * copy of them, and all copies append to the file that ENDIAN_TRACE_FILE names. The file is mapped
 * into memory, so a crash loses nothing. engine/traces/compiled/recording.py reads it.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define CALLER __builtin_return_address(0)

enum kind { LOAD, STORE, COMPARE, COPY, ENTER, CRASH };
enum { MODULES = 255, EVENTS = 800000, PLACES = 1 << 22 };
/* Only the first visits to a place are recorded, and fewer once the file is half full. */
enum { VISITS = 2000, LATE_VISITS = 20, BYTES_SEEN = 64 };

struct event {
    uint8_t kind, module;
    uint16_t size;
    uint32_t offset; /* Of the instruction, in its module. */
    uint64_t address, value, frame;
};
static struct {
    uint32_t events, modules;
    char paths[MODULES][1024];
    struct event event[EVENTS];
} *trace;

static uintptr_t start, end;
static uint8_t module;
static uint16_t visits[PLACES];
/* A store is announced before it happens, so its value is read at the thread's next event. */
static __thread struct event *last_store;

static uint64_t value_at(const void *address, int size) {
    typedef uint64_t __attribute__((aligned(1), may_alias)) word;
    switch (size) {
    case 1: return *(const uint8_t *)address;
    case 2: return *(const uint16_t *)address;
    case 4: return *(const uint32_t *)address;
    case 8: return *(const word *)address;
    default: return ((const word *)address)[__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__];
    }
}

static void read_last_store(void) {
    if (last_store) last_store->value = value_at((void *)last_store->address, last_store->size);
    last_store = NULL;
}

/* A caller that is not traced may change or free the memory before the next event. */
HIDDEN void __cyg_profile_func_exit(void *function, void *caller) { read_last_store(); }
HIDDEN void __cyg_profile_func_enter(void *function, void *caller) {}

static struct event *record(enum kind kind, void *caller, void *frame, const void *address,
                            int size) {
    if (!trace) return NULL;
    read_last_store();
    uintptr_t offset = (uintptr_t)caller - start - 1;
    uint16_t *count = &visits[offset / 4 % PLACES];
    if (trace->events >= EVENTS || *count >= (trace->events < EVENTS / 2 ? VISITS : LATE_VISITS))
        return NULL;
    ++*count;
    uint32_t number = __atomic_fetch_add(&trace->events, 1, __ATOMIC_RELAXED);
    if (number >= EVENTS) return NULL;
    trace->event[number] =
        (struct event){kind, module, size, offset, (uintptr_t)address, 0, (uintptr_t)frame};
    return &trace->event[number];
}

/* s390x keeps no chain of frames, so the twin's trace supplies the callers for both. */
#ifdef __s390x__
#define FRAME NULL
#define CALL_SITE NULL
#else
#define FRAME (*(void **)__builtin_frame_address(0))
#define CALL_SITE (((void **)FRAME)[1])
#endif

static void load(void *caller, void *frame, const void *address, int size) {
    struct event *event = record(LOAD, caller, frame, address, size);
    if (!event) return;
    /* If this read crashes, the event has no size, and so no value to compare. */
    event->size = 0;
    event->value = value_at(address, size);
    event->size = size;
}

static void compare(void *caller, void *frame, uint64_t value, int size) {
    struct event *event = record(COMPARE, caller, frame, NULL, size);
    if (event) event->value = value;
}

#define ACCESSES(size)                                                                            \
    HIDDEN void __sanitizer_cov_load##size(void *address) { load(CALLER, FRAME, address, size); } \
    HIDDEN void __sanitizer_cov_store##size(void *address) {                                      \
        last_store = record(STORE, CALLER, FRAME, address, size);                                 \
    }
#define COMPARISONS(size, type)                                          \
    HIDDEN void __sanitizer_cov_trace_cmp##size(type a, type b) {        \
        compare(CALLER, FRAME, a, size);                                 \
        compare(CALLER, FRAME, b, size);                                 \
    }                                                                    \
    HIDDEN void __sanitizer_cov_trace_const_cmp##size(type a, type b) { \
        compare(CALLER, FRAME, b, size);                                 \
    }
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
COMPARISONS(1, uint8_t) COMPARISONS(2, uint16_t) COMPARISONS(4, uint32_t) COMPARISONS(8, uint64_t)

HIDDEN void __sanitizer_cov_trace_switch(uint64_t value, uint64_t *cases) {
    compare(CALLER, FRAME, value, 8);
}

/* This is called at the start of each function. */
HIDDEN void __sanitizer_cov_trace_pc(void) {
    struct event *event = record(ENTER, CALLER, FRAME, NULL, 0);
    uintptr_t site = event ? (uintptr_t)CALL_SITE : 0;
    if (start < site && site < end) event->value = site - start - 1;
}

/* The linker's --wrap sends calls of these functions here, since they are not instrumented. */
static void load_bytes(void *caller, void *frame, const void *bytes, size_t size) {
    for (size_t at = 0; bytes && at < size && at < BYTES_SEEN; at++)
        load(caller, frame, (const char *)bytes + at, 1);
}

static void copy(void *caller, void *frame, void *to, const void *from, size_t size) {
    struct event *event = record(COPY, caller, frame, to, size < UINT16_MAX ? size : UINT16_MAX);
    if (event) event->value = (uintptr_t)from;
}

#define WRAP(type, name, parameters, arguments, note)      \
    type __real_##name parameters __attribute__((weak));   \
    HIDDEN type __wrap_##name parameters {                 \
        note;                                              \
        return __real_##name arguments;                    \
    }
#define READS(bytes, size) load_bytes(CALLER, FRAME, bytes, size)
WRAP(void *, memcpy, (void *a, void *b, size_t n), (a, b, n), copy(CALLER, FRAME, a, b, n))
WRAP(void *, memmove, (void *a, void *b, size_t n), (a, b, n), copy(CALLER, FRAME, a, b, n))
WRAP(int, memcmp, (void *a, void *b, size_t n), (a, b, n), READS(a, n); READS(b, n))
WRAP(int, bcmp, (void *a, void *b, size_t n), (a, b, n), READS(a, n); READS(b, n))
WRAP(ssize_t, write, (int file, void *a, size_t n), (file, a, n), READS(a, n))
WRAP(size_t, fwrite, (void *a, size_t m, size_t n, FILE *file), (a, m, n, file), READS(a, m * n))
WRAP(void *, PyBytes_FromStringAndSize, (char *a, size_t n), (a, n), READS(a, n))
WRAP(void *, PyFloat_FromDouble, (double x), (x), load(CALLER, FRAME, &x, 8))

/* These functions of Python's write a number as bytes, in an order that the caller chooses. */
#define WRAP_WRITER(name, parameters, arguments, size)    \
    int __real_##name parameters __attribute__((weak));   \
    HIDDEN int __wrap_##name parameters {                 \
        int result = __real_##name arguments;             \
        READS(to, size);                                  \
        return result;                                    \
    }
WRAP_WRITER(PyFloat_Pack2, (double x, char *to, int little), (x, to, little), 2)
WRAP_WRITER(PyFloat_Pack4, (double x, char *to, int little), (x, to, little), 4)
WRAP_WRITER(PyFloat_Pack8, (double x, char *to, int little), (x, to, little), 8)

/* Random tests must draw the same numbers in each run. Equal bytes read alike in either order. */
static ssize_t not_random(void *buffer, size_t size) {
    static uint8_t calls;
    calls++;
    for (size_t at = 0; at < size; at++) ((volatile uint8_t *)buffer)[at] = 0x50 + calls;
    return size;
}

__attribute__((weak)) long syscall(long number, ...) {
    va_list list;
    long a[6];
    va_start(list, number);
    for (int at = 0; at < 6; at++) a[at] = va_arg(list, long);
    va_end(list);
    if (trace && number == SYS_getrandom) return not_random((void *)a[0], a[1]);
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

__attribute__((weak)) ssize_t getrandom(void *buffer, size_t size, unsigned flags) {
    return syscall(SYS_getrandom, buffer, size, flags);
}

/* For srand(time(NULL)), the clock starts at the same second in each run. */
__attribute__((weak)) time_t time(time_t *result) {
    static time_t first;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (!first) first = now.tv_sec;
    time_t seconds = trace ? now.tv_sec - first + 1700000000 : now.tv_sec;
    return result ? *result = seconds : seconds;
}

static struct sigaction earlier_actions[NSIG];

static void crashed(int number, siginfo_t *info, void *context) {
    void *stack[64];
    int depth = backtrace(stack, 64);
    last_store = NULL;
    /* The stack is recorded even if the file is full. */
    uint32_t at = trace->events < EVENTS - 64 ? trace->events : EVENTS - 64;
    for (int frame = 0; frame < depth; frame++) {
        uintptr_t offset = (uintptr_t)stack[frame] - start - 1;
        if (offset < end - start)
            trace->event[at++] = (struct event){CRASH, module, 0, offset, 0, frame};
    }
    trace->events = at;
    sigaction(number, &earlier_actions[number], NULL);
    raise(number);
}

static int find_own_module(struct dl_phdr_info *info, size_t size, void *unused) {
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
        uintptr_t first = info->dlpi_addr + part->p_vaddr;
        if (part->p_type != PT_LOAD || (uintptr_t)crashed - first >= part->p_memsz) continue;
        start = info->dlpi_addr;
        end = first + part->p_memsz;
        char *path = realpath(*info->dlpi_name ? info->dlpi_name : "/proc/self/exe", NULL);
        snprintf(trace->paths[module], sizeof *trace->paths, "%s", path ? path : "");
        free(path);
        return 1;
    }
    return 0;
}

__attribute__((constructor(101))) static void open_trace(void) {
    const char *path = getenv("ENDIAN_TRACE_FILE");
    int file = path ? open(path, O_RDWR) : -1;
    if (file < 0 || ftruncate(file, sizeof *trace)) return;
    __typeof__(trace) mapped = mmap(NULL, sizeof *trace, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (mapped == MAP_FAILED) return;
    uint32_t number = __atomic_fetch_add(&mapped->modules, 1, __ATOMIC_RELAXED);
    if (number >= MODULES) return;
    module = number;
    trace = mapped;
    dl_iterate_phdr(find_own_module, NULL);
    const int fatal[] = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};
    struct sigaction action = {.sa_sigaction = crashed, .sa_flags = SA_ONSTACK | SA_SIGINFO};
    for (int at = 0; at < 5; at++) sigaction(fatal[at], &action, &earlier_actions[fatal[at]]);
}
