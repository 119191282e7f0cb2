<?php

namespace Yoke\Tests;

final class FiberTest extends ServerTestCase
{
    private const REFUSAL = 'Cannot suspend an OxPHP request fiber: the server drives it, not the caller';

    public function testTheApplicationsFibersAndGeneratorsWorkInOverlappingRequests(): void
    {
        $server = $this->worker('
            $inside++;
            while ($inside < 20) oxphp_usleep(1000);
            $numbers = (function () { for (;;) { oxphp_usleep(random_int(0, 500)); yield $_GET["n"]; } })();
            $outer = new Fiber(function () use ($numbers) {
                $inner = new Fiber(function () use ($numbers) { echo $numbers->current(); oxphp_usleep(100); echo Fiber::suspend("a"); });
                $inner->resume(Fiber::suspend($inner->start()));
                return $numbers->send(null);
            });
            echo $outer->start();
            oxphp_usleep(100);
            $outer->resume("b");
            echo $outer->getReturn(), var_export(Fiber::getCurrent(), true);', boot: '$inside = 0;');
        foreach ($server->getAll(array_map(fn ($n) => "/?n=$n", range(0, 19))) as $n => $response) {
            $this->assertSame("{$n}ab{$n}NULL", $response->body);
        }
    }

    public function testAFiberOfTheBootstrapServesOneRequestAfterAnother(): void
    {
        $server = $this->worker(
            '$fiber->resume();',
            boot: '$fiber = new Fiber(function () { for (;;) { Fiber::suspend(); oxphp_usleep(1); echo $_GET["n"]; } }); $fiber->start();',
        );
        $this->assertSame(['1', '2'], [$server->get('/?n=1')->body, $server->get('/?n=2')->body]);
    }

    public function testSuspendingTheRequestIsRefusedAndItCarriesOn(): void
    {
        $server = $this->worker('
            for ($round = 0; $round < 3; $round++, oxphp_usleep(1)) {
                for ($try = 0; $try < 32; $try++) {
                    try { Fiber::suspend(); } catch (FiberError $error) { $line = __LINE__; }
                }
            }
            echo $error->getMessage(), $error->getLine() - $line;');
        $this->assertResponse(200, self::REFUSAL . '0', $server->get());
    }

    public function testAHandlerThatKeepsRetryingIsEndedAndThreeReplaceTheWorker(): void
    {
        $server = $this->worker('
            http_response_code(201);
            register_shutdown_function(fn () => print " shutdown");
            $last = new class { function __destruct() { echo " destructor"; } };
            $tries = 0;
            try {
                for (;;) {
                    try { $tries++; Fiber::suspend(); } catch (Throwable) {}
                }
            } finally {
                echo "$tries finally";
            }', boot: 'note("boot");');
        $server->expectLog('fiber refused to park', 'WARN')->expectLog('consecutive')->allowLog('Dead workers');
        for ($round = 0; $round < 3; $round++) {
            $this->assertResponse(201, '33 finally destructor shutdown', $server->get());
        }
        $this->assertSame(['boot', 'boot'], $server->waitForNotes(2));
    }

    private function amphp(string $handler, string $boot = '', mixed ...$options): Server
    {
        $vendor = dirname(__DIR__, 2) . '/vendor';
        $this->skipUnless(is_dir("$vendor/amphp/amp"), 'Needs AMPHP and Revolt, which Debian lacks: run `composer update`');
        // The server's user may have no access to the checkout.
        $files = [];
        foreach (['amphp/amp' => 'Amp', 'revolt/event-loop' => 'Revolt'] as $package => $namespace) {
            $source = "$vendor/$package/src";
            foreach (new \RecursiveIteratorIterator(new \RecursiveDirectoryIterator($source, \FilesystemIterator::SKIP_DOTS)) as $path => $_) {
                $files[$namespace . substr($path, strlen($source))] = file_get_contents($path);
            }
        }
        $load = 'use Revolt\EventLoop;
            spl_autoload_register(fn ($class) => require strtr($class, "\\\\", "/") . ".php");
            require "Amp/functions.php"; require "Amp/Future/functions.php"; require "Amp/Internal/functions.php"; note("boot");';
        return $this->worker($handler, $load . $boot, ...$options, files: $files);
    }

    public function testAmphpWorksInOverlappingRequestsWithOrWithoutALoopFromTheBootstrap(): void
    {
        foreach (['', 'Amp\delay(0);'] as $boot) {
            $server = $this->amphp('
                $local->set("main $_GET[n]");
                $futures = array_map(fn ($letter) => Amp\async(function () use ($letter) {
                    Amp\delay(0.001);
                    for ($GLOBALS["inside"]++; $GLOBALS["inside"] < 10;) oxphp_usleep(1000);
                    return $letter . $_GET["n"];
                }), ["a", "b"]);
                $results = Amp\Future\await($futures);
                ksort($results);
                EventLoop::defer(function () { echo "deferred "; });
                EventLoop::run();
                echo implode(" ", $results), " ", $local->get();', '$inside = 0; $local = new EventLoop\FiberLocal(fn () => null);' . $boot);
            foreach ([1, 2] as $_) {
                foreach ($server->getAll(array_map(fn ($n) => "/?n=$n", range(0, 9))) as $n => $response) {
                    $this->assertResponse(200, "deferred a$n b$n main $n", $response);
                }
            }
        }
    }

    public function testACallbackLeftInARequestsLoopNeverRunsInAnother(): void
    {
        $server = $this->amphp('Amp\delay(0); EventLoop::defer(function () { echo "left over"; }); echo "done";');
        $this->assertSame(['done', 'done'], [$server->get()->body, $server->get()->body]);
    }

    public function testLoopsOfPastRequestsGiveTheirFibersBack(): void
    {
        $server = $this->amphp('Amp\async(fn () => Amp\delay(0))->await(); $loops[EventLoop::getDriver()] = 1; gc_collect_cycles(); echo count($loops);', '$loops = new WeakMap();');
        $client = $server->connect();
        $this->assertLessThan(4, max(array_map(fn () => (int) $client->get()->body ?: 99, range(1, 30))));
    }

    public function testTheBootstrapsWatchersRunInARequestThatEntersTheLoop(): void
    {
        $server = $this->amphp('$ticks = 0; Amp\delay(0.003); echo $ticks > 0;', '$ticks = 0; EventLoop::repeat(0.001, function () use (&$ticks) { $ticks++; });');
        $this->assertSame(['1', '1'], [$server->get()->body, $server->get()->body]);
    }

    public function testAKeptLoopLastsFromTheFirstRequest(): void
    {
        $server = $this->amphp('$id ??= EventLoop::repeat(9, fn () => null); echo EventLoop::isEnabled($id);', '$id = null;', env: ['WORKER_KEEP' => 'revolt']);
        $this->assertSame(['1', '1'], [$server->get()->body, $server->get()->body]);
    }

    public function testARequestThatEndsInsideTheLoopDoesNotBreakTheNext(): void
    {
        foreach (['', 'Amp\delay(0);'] as $boot) {
            $server = $this->amphp('echo Amp\async(fn () => eval($_GET["do"]))->await();', $boot);
            $server->expectLog('Cannot redeclare')->expectLog('Uncaught')->allowLog("inside the bootstrap's event loop");
            foreach (['exit;', 'eval("function note() {}");', 'EventLoop::queue(fn () => throw new Error()); Amp\delay(1);'] as $end) {
                $server->get('/?do=' . urlencode("use Revolt\\EventLoop; $end"));
                $this->assertResponse(200, 'fine', $server->get('/?do=' . urlencode('return "fine";')));
            }
        }
    }
}
