<?php

// Runs each test class in a PHPUnit of its own, several at a time, and adds up the results. See scripts/test.

namespace Yoke\Tests;

require dirname(__DIR__) . '/bootstrap.php';

function testFiles(string $path): array
{
    if (!is_dir($path)) {
        return str_ends_with($path, 'Test.php') ? [$path] : [];
    }
    return basename($path) === 'fixtures' ? [] : array_merge(...array_map(testFiles(...), glob("$path/*")));
}

/** Commands by name. Each writes a JUnit report to the path appended to it. */
function jobs(array $args): array
{
    $paths = array_filter($args, fn ($arg) => file_exists($arg) && testFiles(realpath($arg)));
    $files = array_merge(...array_map(fn ($path) => testFiles(realpath($path)), $paths ?: [dirname(__DIR__)]));
    $jobs = [];
    foreach ($files as $file) {
        $jobs[substr(str_replace([dirname(__DIR__) . '/', dirname(__DIR__, 2) . '/'], '', $file), 0, -4)] = [
            'phpunit', '--configuration', Build::checkout() . '/phpunit.xml', ...array_diff_key($args, $paths),
            $file, '--log-junit',
        ];
    }
    if (!$args) {
        $jobs['unit'] = ['ctest', '--test-dir', Build::directory(), '--output-on-failure', '--no-tests=error', '--output-junit'];
    }
    return $jobs;
}

function tally(string $report, int $exitCode, string $output): array
{
    $counts = ['passed' => 0, 'failed' => 0, 'skipped' => 0];
    foreach ((@simplexml_load_string($report) ?: null)?->xpath('//testcase') ?? [] as $test) {
        $counts[match (true) {
            isset($test->failure), isset($test->error), isset($test->warning) => 'failed',
            isset($test->skipped) => 'skipped',
            default => 'passed',
        }]++;
    }
    // A crash or a warning is in no report. Nor is a class that the filter left empty, which is no failure.
    if (($exitCode !== 0 || $report === '') && $counts['failed'] === 0 && !str_contains($output, 'No tests executed')) {
        $counts['failed'] = 1;
    }
    return $counts;
}

$jobs = jobs(array_slice($argv, 1));
$width = max(1, (int) getenv('YOKE_TEST_JOBS') ?: min(8, (int) shell_exec('nproc') + 1));
$folder = new Folder();
$totals = ['passed' => 0, 'failed' => 0, 'skipped' => 0];
$running = [];
register_shutdown_function(function () use (&$running) {
    array_map(fn ($job) => proc_terminate($job['handle']), $running);
});

while ($jobs || $running) {
    while ($jobs && count($running) < $width) {
        $name = array_key_first($jobs);
        $output = ['file', $folder->write("$name.out", ''), 'a'];
        $handle = proc_open([...array_shift($jobs), "$folder->path/$name.xml"], [['null'], $output, $output], $pipes);
        $running[proc_get_status($handle)['pid']] = ['name' => $name, 'handle' => $handle, 'start' => microtime(true)];
    }
    $pid = pcntl_wait($status, WNOHANG);
    if ($pid <= 0) {
        usleep(20_000);
        continue;
    }
    ['name' => $name, 'start' => $start] = $running[$pid];
    unset($running[$pid]);

    $output = $folder->read("$name.out");
    $counts = tally($folder->read("$name.xml"), $status, $output);
    if (array_sum($counts) > 0) {
        $verdict = $counts['failed'] ? 'FAIL' : 'ok';
        printf("%-4s %-36s %5.1f s  %s\n", $verdict, $name, microtime(true) - $start, implode(', ', array_map(
            fn ($kind, $count) => "$kind: $count",
            array_keys(array_filter($counts)),
            array_filter($counts),
        )));
    }
    if ($counts['failed']) {
        echo "\n$output\n";
    }
    foreach ($counts as $kind => $count) {
        $totals[$kind] += $count;
    }
}

if (array_sum($totals) === 0) {
    echo "No test matches.\n";
}
vprintf("%d passed, %d failed, %d skipped\n", $totals);
exit($totals['failed'] > 0 || array_sum($totals) === 0 ? 1 : 0);
