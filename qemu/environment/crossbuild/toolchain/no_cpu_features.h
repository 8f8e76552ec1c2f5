/* A traced build includes this first. Code that asks the twin's CPU for its features finds none,
 * and so takes the portable path, as s390x does.
 */
#if defined(__x86_64__) && !defined(__ASSEMBLER__)
#define __builtin_cpu_supports(feature) 0
__asm__(".macro cpuid\n"
        "movl $0, %eax; movl $0, %ebx; movl $0, %ecx; movl $0, %edx\n"
        ".endm\n");
#endif
