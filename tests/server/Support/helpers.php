<?php

// Functions for the application under test. Each server has a copy beside its entry script.

/** Waits until the test opens the gate: blocking the worker, or with `park`, letting it run other requests. */
function gate(string $name = 'gate', bool $park = false): void
{
    file_put_contents(__DIR__ . "/gates/$name.arrivals", '.', FILE_APPEND);
    while (!file_exists(__DIR__ . "/gates/$name.open") && !file_exists(__DIR__ . '/gates/all-open')) {
        $park ? oxphp_usleep(2000) : usleep(2000);
    }
}

/** Records a value for Server::notes(), from code that has no response to write to. */
function note(mixed $value): void
{
    file_put_contents(__DIR__ . '/notes', json_encode($value, JSON_PRESERVE_ZERO_FRACTION) . "\n", FILE_APPEND);
}
