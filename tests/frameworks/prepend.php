<?php

// Loaded before each application: what its test routes call, besides gate() and note().

require __DIR__ . '/helpers.php';

/** Ends a request without returning, at a point where the framework holds its user. */
function end_badly(string $how, ?string $user): never
{
    switch ($how) {
        case 'throw':
            throw new DomainException("Broken for $user");
        case 'dd':
            dd("Dumped for $user");
        case 'exit':
            header("Location: /bye/$user", true, 303);
            exit;
        case 'timeout':
            set_time_limit(1);
            while (true) {
                usleep(10_000);
            }
        case 'memory':
            ini_set('memory_limit', (string) (memory_get_usage(true) + (4 << 20)));
            for ($hoard = []; true;) {
                $hoard[] = str_repeat('x', 100_000);
            }
        default:
            eval('function end_badly() {}');
    }
}

function memory_in_use(): int
{
    gc_collect_cycles();
    return memory_get_usage();
}
