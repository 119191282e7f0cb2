<?php

namespace Yoke\Tests;

/** The internal listener: metrics, health checks, and who may read what. */
final class MetricsTest extends ServerTestCase
{
    private const RECYCLE = 'OxPHP\Server\Worker::current()->scheduleExit();';

    public function testRequestsAreCounted(): void
    {
        $this->requirePhpAllocator();
        $server = $this->worker('http_response_code((int) ($_GET["status"] ?? 200)); echo "hello";');
        $client = $server->connect();
        $client->get();
        $client->get('/?status=404');
        $client->request('POST', '/?status=503', [], '1234567');
        $client->request('PURGE', '/');
        $server->waitForMetric('oxphp_worker_requests_handled_total', 4);
        $server->waitForMetric('oxphp_request_duration_us_count', 4);
        $server->waitForMetric('oxphp_busy_workers', 0);

        $metrics = $server->metrics();
        $this->assertValues([
            'oxphp_requests_total' => 4,
            'oxphp_request_bytes_total' => 7,
            'oxphp_response_bytes_total' => 20,
            'oxphp_active_connections' => 1,
            'oxphp_pending_requests' => 0,
            'oxphp_request_cancelled_total' => 0,
            'oxphp_queue_wait_us_count' => 4,
            'oxphp_worker_request_duration_us_count' => 4,
            'oxphp_worker_soft_resets_total' => 4,
            'oxphp_worker_requests_count' => 4,
            'oxphp_workers_spawned_total' => 1,
            'oxphp_worker_mode_enabled' => 1,
        ], $metrics);
        $this->assertSame(['GET' => 2, 'POST' => 1, 'OTHER' => 1], $this->byLabel($metrics, 'oxphp_requests_by_method_total'));
        $this->assertSame(['2xx' => 2, '4xx' => 1, '5xx' => 1], $this->byLabel($metrics, 'oxphp_responses_by_status_total'));
        $this->assertGreaterThan(100_000, $metrics->value('oxphp_worker_memory_bytes', ['worker' => '0']));
    }

    public function testHistogramsAreCumulativeAndInMicroseconds(): void
    {
        $server = $this->worker('usleep(11_000);');
        $server->get();
        foreach (['oxphp_request_duration_us', 'oxphp_worker_request_duration_us'] as $name) {
            $server->waitForMetric("{$name}_count", 1);
            $metrics = $server->metrics();
            $sum = $metrics->value("{$name}_sum");
            $this->assertGreaterThanOrEqual(11_000, $sum);
            $this->assertLessThan(Wait::limit() * 1e6, $sum);
            foreach ($this->byLabel($metrics, "{$name}_bucket") as $bound => $count) {
                $this->assertSame((int) ($bound === '+Inf' || $sum <= $bound), $count, "$name at $bound");
            }
        }
    }

    public function testAFullQueueShowsButFailsNoProbe(): void
    {
        $server = $this->worker('gate();', env: ['QUEUE_CAPACITY' => 2])->allowLog('shedding');
        $pending = [$server->begin()];
        $server->gate()->waitForArrival();
        array_push($pending, $server->begin(), $server->begin());
        $server->waitForMetric('oxphp_queue_depth', 2);
        $this->assertSame(503, $server->get()->status);
        $server->waitForMetric('oxphp_pending_requests', 3);

        $this->assertValues([
            'oxphp_queue_capacity' => 2,
            'oxphp_admission_slots_available' => 0,
            'oxphp_busy_workers' => 1,
            'oxphp_workers_idle' => 0,
            'oxphp_worker_request_fibers_active' => 1,
        ], $server->metrics());
        $this->assertSame(1, $server->metric('oxphp_admission_refused_total', ['reason' => 'queue_full']));
        $this->waitUntil(fn () => $server->metric('oxphp_worker_request_age_seconds', ['worker_id' => '0']) > 0);
        $this->assertProbes([200, 200, 200, 200], $server);
    }

    public function testADrainingWorkerIsApartFromItsReplacementAndPromtoolAgrees(): void
    {
        $server = $this->worker('if ($_GET) { gate(park: true); } else { ' . self::RECYCLE . ' }');
        $parked = $server->begin('/?park');
        $server->gate()->waitForArrival();
        $server->get();
        $server->waitForMetric('oxphp_workers_spawned_total', 2);
        $server->waitForMetric('oxphp_workers_current', 1);

        $metrics = $server->metrics();
        $this->assertValues([
            'yoke_workers_draining' => 1,
            'yoke_draining_requests' => 1,
            'oxphp_busy_workers' => 0,
            'oxphp_worker_recycles_total' => 1,
        ], $metrics);
        $this->assertSame([['labels' => ['worker' => '0'], 'value' => 0]], $metrics->series['oxphp_worker_requests_count']);
        $reasons = $this->byLabel($metrics, 'oxphp_worker_recycles_by_reason_total');
        $this->assertSame(['scheduled' => 1, 'max_memory' => 0, 'error' => 0], $reasons);

        $lint = Process::run(['sh', '-c', 'promtool check metrics < "$0"', $server->folder->write('page', $metrics->text)]);
        $complaints = explode("\n", trim($lint->output()));
        $aboutOxphpsNames = '/^oxphp_\w+_us metric names should not contain abbreviated units$'
            . '|^oxphp_worker_requests_count non-histogram and non-summary metrics should not have "_count" suffix$/';
        $this->assertSame([], array_values(preg_grep($aboutOxphpsNames, $complaints, PREG_GREP_INVERT)));
    }

    public function testReloadsAndCrashesAreCounted(): void
    {
        $server = $this->worker('posix_kill(getmypid(), 9);');
        $server->allowLog('~died|Dead workers|Reload failed~');
        $server->signal(SIGHUP);
        $server->waitForMetric('yoke_generation', 2);
        $server->folder->write('worker.php', '<?php syntax error');
        $server->command('reload');
        $this->assertValues(['yoke_reloads_total' => 1, 'yoke_reload_failures_total' => 1], $server->metrics());

        $server->folder->write('worker.php', Script::worker(''));
        $this->assertSame(500, $server->get()->status);
        $this->assertValues(['yoke_workers_crashed_total' => 1, 'oxphp_dropped_requests_total' => 1], $server->metrics());
    }

    public function testTheManualListsEveryMetric(): void
    {
        preg_match_all('/^# TYPE (\w+)/m', $this->worker('')->metrics()->text, $served);
        preg_match_all('/`((?:oxphp|yoke)_\w+)`/', file_get_contents(Build::checkout() . '/docs/monitoring.md'), $listed);
        $this->assertEqualsCanonicalizing($served[1], array_values(array_unique($listed[1])));
    }

    public function testProbesFollowBootAndShutdown(): void
    {
        $server = $this->launch(Script::worker('gate();', 'gate("boot");'));
        $server->gate('boot')->waitForArrival();
        $this->assertProbes([200, 503, 503, 503], $server);
        $this->assertValues(['yoke_workers_booting' => 1, 'oxphp_workers_current' => 0], $server->metrics());

        $server->gate('boot')->open();
        $this->waitUntil(fn () => $server->logs('~^Server listening~'));
        $this->assertProbes([200, 200, 200, 200], $server);

        $pending = $server->connect($server->logs('~^Server listening~')[0]->fields['addr'])->sendRequest('GET');
        $server->gate()->waitForArrival();
        $health = $server->internal('/health')->json();
        $this->assertSame(['ok', 1, 1, true], [$health['status'], $health['total_requests'], $health['active_connections'], $health['executor_healthy']]);
        $server->signal(SIGTERM);
        $server->waitForLog('Received shutdown signal');
        $this->assertProbes([200, 200, 503, 200], $server);
    }

    public function testReadinessFailsWhileNoWorkerCanBoot(): void
    {
        $server = $this->worker(self::RECYCLE, 'is_file(__DIR__ . "/down") && throw new Exception("database is down");');
        $server->expectLog('database is down', 'ERROR')->folder->write('down', '');
        $server->get();
        $this->waitUntil(fn () => $server->internal('/readyz')->status === 503);
        $this->assertProbes([200, 200, 503, 503], $server);
        unlink("$server->dir/down");
        $this->waitUntil(fn () => $server->internal('/readyz')->status === 200);
    }

    public function testTheAllowListGuardsAllButTheHealthPaths(): void
    {
        $server = $this->worker('', env: ['INTERNAL_ALLOW_IPS' => '::1, 127.0.0.2/31']);
        foreach (['/metrics', '/config', '/unknown', '/healthz/../metrics'] as $path) {
            $this->assertResponse(403, '403 Forbidden', $server->internal($path));
        }
        $this->assertProbes([200, 200, 200, 200], $server);
        $listed = $server->connect($server->internalAddress(), ['socket' => ['bindto' => '127.0.0.3:0']]);
        $this->assertSame(200, $listed->get('/metrics')->status);
    }

    public function testItSpeaksHttpAndRefusesTheRest(): void
    {
        $server = $this->worker('', env: ['INTERNAL_ADDR' => ':0']);
        $this->assertStringStartsWith('127.0.0.1:', $server->internalAddress());
        $connect = fn () => $server->connect($server->internalAddress());
        $this->assertSame('text/plain; version=0.0.4; charset=utf-8', $server->internal('/metrics?x=1')->header('Content-Type'));
        $this->assertStringEndsWith("\r\n\r\n", $connect()->sendRequest('HEAD', '/metrics')->readToClose());
        $this->assertResponse(200, 'liveness', $connect()->send("GET /healthz HTTP/1.0\r\n\r\n")->halfClose()->read());
        $this->assertSame(404, $server->internal('/')->status);
        $this->assertSame(405, $connect()->request('POST', '/config', [], str_repeat('x', 100_000))->status);
        $this->assertSame(400, $connect()->send("nonsense\r\n\r\n")->read()->status);
        $this->assertSame(431, $connect()->get('/healthz', ['X-Big' => str_repeat('x', 9000)])->status);
        $this->assertSame(0, $server->metric('oxphp_requests_total'));
    }

    public function testSilentClientsCannotStarveAProbeAndAreDropped(): void
    {
        $server = $this->worker('');
        $silent = array_map(fn () => $server->connect($server->internalAddress()), range(1, 100));
        $this->assertResponse(200, 'liveness', $server->internal('/healthz'));
        $this->assertTrue($silent[0]->isReadable());
        $this->assertSame('', $silent[99]->send('GET /hea')->readToClose());
    }

    /** @param int[] $statuses of liveness, start-up, readiness and /health */
    private function assertProbes(array $statuses, Server $server): void
    {
        foreach ([['/healthz', '/startupz', '/readyz'], ['/health/liveness', '/health/startup', '/health/readiness']] as $paths) {
            $this->assertSame($statuses, array_map(fn ($path) => $server->internal($path)->status, [...$paths, '/health']));
        }
    }

    private function assertValues(array $expected, Metrics $metrics): void
    {
        $names = array_keys($expected);
        $this->assertSame($expected, array_combine($names, array_map($metrics->value(...), $names)));
    }

    private function byLabel(Metrics $metrics, string $name): array
    {
        $series = $metrics->series[$name];
        return array_combine(array_map(fn ($one) => current($one['labels']), $series), array_column($series, 'value'));
    }
}
