<?php

namespace Yoke\Tests;

/** One generation taking over from another. */
final class ReloadTest extends ServerTestCase
{
    private const NO_REVALIDATION = ['opcache.validate_timestamps' => 0];

    public function testTheCommandReturnsOnceNewCodeServes(): void
    {
        $server = $this->worker('echo "old";', after: 'note("left");', env: ['PHP_WORKERS' => 2], ini: self::NO_REVALIDATION);
        $client = $server->connect();
        $this->assertResponse(200, 'old', $client->get());
        [$oldEngine] = $server->enginePids();
        $server->folder->write('worker.php', Script::worker('echo "new";'));

        $this->assertSame(0, $server->command('reload')->exitCode);
        $this->assertResponse(200, 'new', $client->get());
        $this->assertSame(['left', 'left'], $server->waitForNotes(2));
        $this->waitUntil(fn () => !Proc::isAlive($oldEngine));
        $this->assertSame(0, $server->metric('oxphp_worker_recycles_total'));
    }

    public function testSighupRereadsPhpIni(): void
    {
        $server = $this->worker('echo ini_get("precision");', files: ['php.ini' => 'precision=7'], args: ['--php-ini', '{dir}/php.ini']);
        $this->assertResponse(200, '7', $server->get());
        $server->folder->write('php.ini', 'precision=9');
        $server->signal(SIGHUP);
        $server->waitForLog('Reload complete', 'INFO');
        $this->assertResponse(200, '9', $server->get());
    }

    public function testOnlyAReloadFollowsASymbolicLinkToANewRelease(): void
    {
        $folder = new Folder();
        foreach (['one', 'two'] as $release) {
            $folder->makeDirectory("$release/public");
            $folder->write("$release/worker.php", '<?php oxphp_worker(function () {
                OxPHP\Server\Worker::current()->scheduleExit();
                echo json_encode([__DIR__, getcwd(), dirname($_SERVER["DOCUMENT_ROOT"])]);
            });');
        }
        symlink('one', "$folder->path/current");
        $server = $this->server(
            '',
            env: ['ENTRY_FILE' => null, 'DOCUMENT_ROOT' => 'public'],
            args: ['serve', 'worker.php'],
            wrapper: ['sh', '-c', 'cd current && exec "$@"', 'sh'],
            folder: $folder,
        );
        symlink('two', "$folder->path/next");
        rename("$folder->path/next", "$folder->path/current");
        $this->assertSame(array_fill(0, 3, "$folder->path/one"), $server->get()->json());
        $this->assertSame(array_fill(0, 3, "$folder->path/one"), $server->get()->json());
        $this->assertSame(0, $server->command('reload')->exitCode);
        $this->assertSame(array_fill(0, 3, "$folder->path/two"), $server->get()->json());
    }

    public function testTheOldGenerationServesUntilEveryNewWorkerIsReady(): void
    {
        $server = $this->worker('echo "old";', env: ['PHP_WORKERS' => 2]);
        $server->folder->write('worker.php', Script::worker('echo "new";', 'oxphp_worker_id() === 1 ? gate() : note(0);'));
        $server->signal(SIGHUP);
        $server->gate()->waitForArrival();
        $server->waitForNotes();
        $this->assertSame(array_fill(0, 30, 'old'), array_column($server->getAll(array_fill(0, 30, '/')), 'body'));
        $server->gate()->open();
        $server->waitForLog('Reload complete');
        $this->assertResponse(200, 'new', $server->get());
    }

    public function testQuickReloadsWaitAndMergeRatherThanCancelParkedRequests(): void
    {
        $script = fn ($version) => Script::worker("\$_GET && gate(\$_GET['gate'], park: true); echo $version;");
        $server = $this->server($script(0), env: ['WORKER_DRAIN_SECONDS' => 3600]);
        $parked = [];
        foreach (range(0, 8) as $version) {
            $parked[] = $server->begin("/?gate=$version");
            $server->gate("$version")->waitForArrival();
            $server->folder->write('worker.php', $script($version + 1));
            $version < 8 && $this->assertSame(0, $server->command('reload')->exitCode);
        }
        $reload = $this->spawn([Build::program(), 'reload', '--control-socket', "$server->dir/yoke.sock"]);
        $server->waitForLog('Reload waits', 'INFO');
        $server->folder->write('worker.php', $script(10));
        $server->signal(SIGHUP);
        $this->assertResponse(200, '8', $server->get());
        $this->assertTrue($reload->isRunning());

        $server->gate('3')->open();
        $this->assertSame(0, $reload->wait()->exitCode);
        $this->assertResponse(200, '10', $server->get());
        foreach ($parked as $version => $client) {
            $server->gate("$version")->open();
            $this->assertResponse(200, "$version", $client->read());
        }
    }

    public function testAfterTheDrainWindowParkedRequestsAreCancelledButTheRunningOneIsNot(): void
    {
        $server = $this->worker(
            'gate($_GET["gate"], park: isset($_GET["park"])); echo "old";',
            env: ['WORKER_DRAIN_SECONDS' => 0],
        );
        $parked = $server->allowLog('cancelled')->begin('/?gate=parked&park');
        $server->gate('parked')->waitForArrival();
        $running = $server->begin('/?gate=running');
        $server->gate('running')->waitForArrival();
        $server->folder->write('worker.php', Script::worker('echo "new";'));
        $server->command('reload');
        $this->assertResponse(200, 'new', $server->get());
        $server->gate('running')->open();
        $this->assertResponse(200, 'old', $running->read());
        $this->assertSame(503, $parked->read()->status);
    }

    public function testAFailedReloadReportsItsCauseAndLeavesTheOldGenerationServing(): void
    {
        $server = $this->worker('echo "old";', env: ['PHP_WORKERS' => 2, 'WORKER_BOOT_TIMEOUT_SECONDS' => 2]);
        $engines = $server->enginePids();
        $cases = [
            'syntax error' => '<?php this is not PHP',
            'no database' => '<?php throw new Exception("no database");',
            'WORKER_BOOT_TIMEOUT_SECONDS' => '<?php sleep(600);',
            'ENTRY_FILE' => null,
        ];
        foreach ($cases as $cause => $script) {
            $script === null ? unlink("$server->dir/worker.php") : $server->folder->write('worker.php', $script);
            $result = $server->expectLog("~^Reload failed.*$cause~s", 'ERROR', times: 1)->command('reload');
            $this->assertNotSame(0, $result->exitCode);
            $this->assertStringContainsString($cause, $result->output());
            $this->assertResponse(200, 'old', $server->get());
            $this->waitUntil(fn () => $server->enginePids() === $engines);
        }
        $server->folder->write('worker.php', Script::worker('echo "new";'));
        $this->assertSame(0, $server->command('reload')->exitCode);
        $this->assertResponse(200, 'new', $server->get());
    }

    public function testAReloadAskedForDuringABootGetsAGenerationOfItsOwn(): void
    {
        $server = $this->worker('echo "first";');
        $server->folder->write('worker.php', Script::worker('echo "second";', 'gate();'));
        $server->signal(SIGHUP);
        $server->gate()->waitForArrival();
        $server->folder->write('worker.php', Script::worker('echo "third";'));
        $server->signal(SIGHUP);
        $this->assertResponse(200, 'first', $server->get());
        $server->gate()->open();
        $server->waitForLog('Reload complete', count: 2);
        $this->assertResponse(200, 'third', $server->get());
    }

    public function testAnEngineUpgradedUnderARunningServerIsRefused(): void
    {
        $folder = new Folder();
        symlink(getenv('PHP_ENGINE') ?: Build::program('yoke-engine'), "$folder->path/engine");
        $server = $this->worker('echo "old";', env: ['PHP_ENGINE' => '{dir}/engine'], folder: $folder);
        $buildId = explode("\0", file_get_contents("/proc/{$server->enginePids()[0]}/cmdline"))[2];
        $folder->write('engine', str_replace($buildId, strrev($buildId), $folder->read('engine')), 0755);

        $result = $server->expectLog('another build', 'ERROR', times: 1)->command('reload');
        $this->assertNotSame(0, $result->exitCode);
        $this->assertStringContainsString('another build of Yoke', $result->output());
        $this->assertResponse(200, 'old', $server->get());
    }

    public function testOpcacheResetLeadsToOneReload(): void
    {
        $this->requireExtension('Zend OPcache');
        $server = $this->worker('opcache_reset(); echo "old";', env: ['PHP_WORKERS' => 2], ini: self::NO_REVALIDATION);
        $server->folder->write('worker.php', Script::worker('echo "new";'));
        $this->assertResponse(200, 'old', $server->get());
        $server->expectLog('Reload complete', times: 1)->waitForLog('Reload complete');
        $this->assertResponse(200, 'new', $server->get());
    }

    public function testOpcacheResetInTheBootstrapLeadsToNoReload(): void
    {
        $this->requireExtension('Zend OPcache');
        $server = $this->worker('echo "served";', boot: 'opcache_reset();');
        $server->waitForLog('OPcache asks for a restart while the application boots', 'WARN');
        $this->assertSame(array_fill(0, 20, 'served'), array_column($server->getAll(array_fill(0, 20, '/')), 'body'));
        $this->assertSame(1, $server->metric('oxphp_workers_spawned_total'));
    }

    public function testOpcacheResetInEveryRequestIsRateLimited(): void
    {
        $this->requireExtension('Zend OPcache');
        $server = $this->worker('opcache_reset(); echo "served";');
        $this->waitUntil(function () use ($server) {
            $this->assertResponse(200, 'served', $server->get());
            return count($server->logs('Reload complete')) >= 2;
        });
        [$first, $second] = array_map(
            fn ($line) => (float) (new \DateTime($line->timestamp))->format('U.u'),
            $server->logs('OPcache asks for a restart, reloading'),
        );
        $this->assertGreaterThan(0.9, $second - $first);
    }
}
