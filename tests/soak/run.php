<?php

/*
 * The soak: four servers get every kind of request at once, while they are reloaded and their workers are killed.
 * It goes in rounds. In each, Visitors check every answer. After each, the servers must come to rest with nothing
 * held, and the Ledger must find a cause for every failure.
 *
 *   YOKE_SOAK_SECONDS  how long (default: 1800). The first round goes on until every kind of request has been sent
 *   YOKE_SOAK_PACE     the cores that servers and clients together use on average (default: 0.25); 0 is no limit
 *   YOKE_TEST_SEED     chooses the requests (default: 1)
 *   YOKE_TEST_TIMEOUT  the seconds of silence that count as a hang (default here: 120)
 */

namespace Yoke\Tests\Soak;

use Yoke\Tests\EnginePhp;
use Yoke\Tests\Server;

require __DIR__ . '/bootstrap.php';

const MAX_ROUND_SECONDS = 30;
/** Of work, between one trouble and the next at the same server. */
const TROUBLE_SECONDS = 0.5;

/** @return Site[] */
function openSites(): array
{
    $gentle = [
        'hello' => 100, 'park' => 15, 'headers' => 15, 'json' => 3, 'form' => 3, 'upload' => 3, 'download' => 5, 'echoes' => 6,
        'session' => 50, 'settings' => 25, 'events' => 10, 'endless' => 1, 'static' => 6, 'hooks' => 10, 'tasks' => 10,
        'abandon' => 3, 'early' => 10, 'exit' => 10, 'exception' => 5,
    ];
    // Without its own allocator, PHP has no memory limit.
    $rough = $gentle + ['fatal' => 6, 'memory' => getenv('USE_ZEND_ALLOC') === '0' ? 0 : 1, 'timeout' => 1, 'recycle' => 5];
    $all = ['kill busy', 'reload', 'kill any', 'kill busy', 'reload', 'reload', 'kill engine'];
    return [
        // Nothing ends these workers, so their memory can be judged, and no request may fail.
        new Site('steady', ['PHP_WORKERS' => 2, 'RUNTIME_HOOKS' => 'all'], $gentle, []),
        new Site('crowd', ['PHP_WORKERS' => 64, 'TOKIO_WORKERS' => 3], $rough, ['kill busy', 'kill any'], isSecure: true),
        new Site('stormy', ['PHP_WORKERS' => '2:6', 'PHP_WORKERS_IDLE_SECONDS' => 1, 'RUNTIME_HOOKS' => 'all'], $rough, $all, isSecure: true),
        new Site('classic', ['PHP_WORKERS' => 4, 'WORKER_MAX_REQUESTS' => 100] + Server::CLASSIC, $rough, $all),
    ];
}

function runRound(array $sites, int $number, int $seed, float $seconds, float $duty): void
{
    foreach ($sites as $site) {
        $site->startVisitors($number, $seed, $sites[0]->server->address, [Pace::now() + $seconds, $duty, $number === 1]);
    }
    for ($turn = 0; $visited = array_filter($sites, fn ($site) => $site->hasVisitors()); $turn++) {
        usleep(mt_rand(0, (int) (2e6 * TROUBLE_SECONDS / count($sites))));
        Pace::waitForBurst($duty);
        ($visited[$turn % count($sites)] ?? null)?->makeTrouble();
    }
    array_map(fn ($site) => $site->rest(), $sites);
}

function cpuSeconds(array $sites): float
{
    $seconds = array_sum(array_map(fn ($site) => $site->cpuSeconds(), $sites));
    foreach ([getrusage(), getrusage(1)] as $usage) {
        $seconds += $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec'] + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
    }
    return $seconds;
}

function total(array $sites, string $what): int
{
    return array_sum(array_map(fn ($site) => $site->ledger->tally[$what] ?? 0, $sites));
}

function summary(array $sites): string
{
    return vsprintf(
        '%d right, %d wrong, %d left by their client, %d failed; %d kills, %d reloads',
        array_map(fn ($what) => total($sites, $what), ['right', 'wrong', 'left', 'failed', 'kills', 'reloads']),
    );
}

function hasFaults(array $sites): bool
{
    return (bool) array_filter($sites, fn ($site) => $site->ledger->faults);
}

putenv('YOKE_TEST_TIMEOUT=' . (getenv('YOKE_TEST_TIMEOUT') ?: 120));
$seconds = (float) (getenv('YOKE_SOAK_SECONDS') ?: 1800);
$pace = is_numeric(getenv('YOKE_SOAK_PACE')) ? (float) getenv('YOKE_SOAK_PACE') : 0.25;
mt_srand($seed = (int) (getenv('YOKE_TEST_SEED') ?: 1));
printf("Soak of %d s with seed %d, on PHP %s with %s\n", $seconds, $seed, EnginePhp::get()->version, EnginePhp::get()->zts ? 'threads' : 'processes');

$sites = openSites();
register_shutdown_function(fn () => array_map(fn ($site) => $site->dismissVisitors(), $sites));
[$start, $cpuAtStart] = [Pace::now(), cpuSeconds($sites)];
$duty = $pace > 0 ? min(1, $pace / 2) : 1;
for ($number = 1; ($left = $start + $seconds - Pace::now()) > 0 && !hasFaults($sites); $number++) {
    [$begun, $cpuBefore] = [Pace::now(), cpuSeconds($sites)];
    runRound($sites, $number, $seed, min($left, $seconds / 12, MAX_ROUND_SECONDS), $duty);
    $cores = max(0.01, (cpuSeconds($sites) - $cpuBefore) / (Pace::now() - $begun));
    if ($pace > 0) {
        $duty = min(1, max(0.01, $duty * $pace / $cores));
        // A burst cannot be shorter than one batch, so what is still too much is made up for here.
        usleep((int) (1e6 * max(0, min((Pace::now() - $begun) * ($cores / $pace - 1), $start + $seconds - Pace::now()))));
    }
    printf("%5d s  %s\n", Pace::now() - $start, summary($sites));
}
printf("It used %.2f cores on average\n", (cpuSeconds($sites) - $cpuAtStart) / (Pace::now() - $start));

foreach ($sites as $site) {
    $site->stop();
    echo "$site->name: ", summary([$site]), "\n";
    foreach (array_keys($site->growth->verdicts()) as $line) {
        echo "  $line\n";
    }
    foreach (array_slice(array_unique($site->ledger->faults), 0, 20) as $fault) {
        echo "  FAULT: $fault\n";
    }
    if ($site->ledger->faults) {
        copy($site->server->process->stdoutPath(), $log = tempnam(sys_get_temp_dir(), "yoke-soak-$site->name-"));
        echo "  Its log is kept as $log\n", substr($site->server->process->stderr(), 0, 8000);
    }
}
echo hasFaults($sites) ? "The soak failed\n" : "The soak passed\n";
exit(hasFaults($sites) ? 1 : 0);
