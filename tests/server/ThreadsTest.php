<?php

namespace Yoke\Tests;

/** What must hold because, on thread-safe PHP, all workers are one process. */
final class ThreadsTest extends FatalCase
{
    private const EXIT = 'OxPHP\Server\Worker::current()->scheduleExit();';

    protected function setUp(): void
    {
        $this->requireThreadedWorkers('they share no process');
    }

    public function testThePidIsTheSameInEveryWorkerAcrossRecycles(): void
    {
        $server = $this->routes(['exit' => 'gate(); echo getmypid();' . self::EXIT], env: ['PHP_WORKERS' => 3]);
        $clients = array_map(fn () => $server->begin('/exit'), range(1, 9));
        $server->gate()->waitForArrival(3)->open();
        $responses = array_map(fn ($client) => $client->read(), $clients);
        $this->assertCount(9, array_unique(array_map(fn ($response) => $response->header('X-Life'), $responses)));
        $this->assertEquals($server->enginePids(), array_unique(array_column($responses, 'body')));
    }

    public function testRunningOutOfMemoryNeverEndsAnotherThread(): void
    {
        $this->requirePhpAllocator();
        $deaths = [
            'soft' => 'megabytes(20);',
            'huge' => '$text = megabytes(2000);',
            'hard' => '$text = megabytes(9); $more = "$text$text$text$text$text$text";',
            'recursion' => 'dive();',
        ];
        $server = $this->routes(
            $deaths + ['hold' => 'gate(); echo "whole";'],
            'function dive() { return 1 + dive(); }',
            ini: ['memory_limit' => '16M'],
            env: ['PHP_WORKERS' => 2],
        );
        $held = $this->expectOutOfMemory($server)->allowLog(self::RECYCLE)->begin('/hold');
        $server->gate()->waitForArrival();
        foreach (array_keys($deaths) as $path) {
            $this->assertSame(500, $server->get("/$path")->status);
            $this->assertHealthy($server);
        }
        $server->gate()->open();
        $this->assertResponse(200, 'whole', $held->read());
    }

    public function testTheEngineDoesNotGrowOverManyRecycles(): void
    {
        $this->requirePhpAllocator();
        $server = $this->routes(['exit' => 'health(); oxphp_usleep(1); setlocale(LC_ALL, "C.UTF-8"); putenv("A=1");' . self::EXIT]);
        $client = $server->connect();
        [$engine] = $server->enginePids();
        $measure = function (int $recycles) use ($client, $engine) {
            for ($n = 0; $n < $recycles; $n++) {
                $this->assertSame(200, $client->get('/exit')->status);
            }
            $client->get('/health');
            $this->waitUntil(fn () => Proc::status($engine, 'Threads') === '2');
            return [Proc::residentBytes($engine), count(Proc::descriptors($engine)), count(file("/proc/$engine/maps")), file_get_contents("/proc/$engine/timers")];
        };
        $before = $measure(40);
        $after = $measure(200);
        $this->assertLessThan(8 << 20, $after[0] - $before[0], 'resident bytes');
        $this->assertLessThanOrEqual($before[1] + 1, $after[1], 'descriptors');
        $this->assertLessThan($before[2] + 40, $after[2], 'mappings');
        $this->assertSame(substr_count($before[3], 'ID:'), substr_count($after[3], 'ID:'), 'timers');
    }
}
