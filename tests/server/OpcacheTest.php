<?php

namespace Yoke\Tests;

/** OPcache under workers that never end their PHP request. The reloads that a restart leads to are in ReloadTest. */
final class OpcacheTest extends FatalCase
{
    protected function setUp(): void
    {
        $this->requireExtension('Zend OPcache');
    }

    public function testEveryWorkerUsesTheCache(): void
    {
        $server = $this->routes(['cached' => 'var_export([opcache_get_status(false)["opcache_enabled"], opcache_is_script_cached(__FILE__)] === [true, true]);']);
        $this->assertResponse(200, 'true', $server->get('/cached'));
    }

    public function testTheCacheIsNeverRestartedUnderARunningWorker(): void
    {
        // The next generation is held back, so that a worker of this one starts while the restart is pending.
        $server = $this->routes([
            'hold' => 'gate(); echo json_encode(health());',
            'reset' => 'touch("was-reset"); opcache_reset(); OxPHP\Server\Worker::current()->scheduleExit();',
        ], boot: 'if (file_exists("was-reset")) {
            $status = opcache_get_status(false);
            $status["restart_pending"] ? note($status["opcache_statistics"]["manual_restarts"]) : gate("next");
        }', env: ['PHP_WORKERS' => 2]);
        $held = $server->begin('/hold');
        $server->gate()->waitForArrival();
        $server->get('/reset');
        $this->assertSame([0], $server->waitForNotes());
        $server->gate()->open();
        $this->assertSame(self::HEALTHY, $held->read()->json());
        $server->gate('next')->open();
    }

    public function testAWarmWorkerCachesNewFilesAndRevalidatesAtTheUsualFrequency(): void
    {
        $server = $this->routes(
            ['page' => 'echo require "page.php", (int) opcache_is_script_cached(__DIR__ . "/page.php");'],
            ini: ['opcache.validate_timestamps' => 1, 'opcache.revalidate_freq' => 1, 'opcache.file_update_protection' => 1],
        );
        $life = $this->assertHealthy($server);
        $server->folder->write('page.php', '<?php return "old";');
        $this->waitUntil(fn () => $server->get('/page')->body === 'old1', 'the file to be cached');
        $server->folder->write('page.php', '<?php return "new";');
        $this->waitUntil(fn () => str_starts_with($server->get('/page')->body, 'new'));
        $this->assertSame($life, $this->assertHealthy($server));
    }
}
