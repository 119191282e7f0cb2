<?php

namespace Yoke\Tests;

/** What a service manager, a container runtime and a load balancer need from yoke. */
final class ServiceTest extends ServerTestCase
{
    private const BOOT = 'if (file_exists(__DIR__ . "/broken")) throw new Exception("first\nREADY=1" . str_repeat("é", 4000));';

    public function testItIsReadyOnlyOnceTheApplicationHasBooted(): void
    {
        foreach ([false, true] as $isAbstract) {
            $manager = new ServiceManager($isAbstract);
            $script = Script::worker('var_export(getenv("NOTIFY_SOCKET"));', boot: 'gate();');
            $server = $this->launch($script, env: ['NOTIFY_SOCKET' => $manager->name]);
            $server->gate()->waitForArrival();
            $this->assertNull($manager->poll());

            $server->gate()->open();
            $this->assertSame("READY=1\nSTATUS=Serving", $manager->next());
            $this->assertResponse(200, 'false', $server->waitUntilReady()->get());
            $server->stop();
            $this->assertSame(["STOPPING=1\nSTATUS=Draining", null], [$manager->next(), $manager->poll()]);
        }
    }

    public function testEveryReloadEndsInReadiness(): void
    {
        $manager = new ServiceManager();
        $server = $this->worker('', self::BOOT, env: ['NOTIFY_SOCKET' => $manager->name]);
        $manager->next();

        $before = intdiv(hrtime(true), 1000);
        $server->signal(SIGHUP);
        $this->assertSame(1, preg_match('/^RELOADING=1\nMONOTONIC_USEC=(\d+)\n/', $manager->next(), $match));
        $this->assertSame("READY=1\nSTATUS=Serving", $manager->next());
        $this->assertTrue($before <= $match[1] && $match[1] <= hrtime(true) / 1000);

        $server->allowLog('first')->folder->write('broken', '');
        $this->assertSame(1, $server->command('reload')->exitCode);
        $this->assertStringStartsWith('RELOADING=1', $manager->next());
        $message = $manager->next();
        $this->assertMatchesRegularExpression('/^READY=1\nSTATUS=The latest boot failed: .*first.*$/Du', $message);
        $this->assertLessThan(4096, strlen($message));
        $server->stop();
    }

    public function testAFailedStartIsNeverReady(): void
    {
        $manager = new ServiceManager();
        $result = $this->runToExit(Script::worker('', self::BOOT), env: ['NOTIFY_SOCKET' => $manager->name], files: ['broken' => '']);
        $this->assertSame(1, $result->exitCode);
        $this->assertMatchesRegularExpression('/^STOPPING=1\nSTATUS=.*first.*$/Du', $manager->next());
        $this->assertNull($manager->poll());
    }

    public function testAMissingManagerIsOnlyAWarning(): void
    {
        $server = $this->worker('echo "ok";', env: ['NOTIFY_SOCKET' => '{dir}/nobody']);
        $server->waitForLog('Cannot reach the service manager', 'WARN');
        $this->assertResponse(200, 'ok', $server->get());
    }

    public function testDuringTheDrainDelayItServesButIsNotReady(): void
    {
        $server = $this->worker('echo "ok";', env: ['DRAIN_DELAY_SECONDS' => 600]);
        $server->signal(SIGTERM);
        $server->waitForLog('Serving on while readiness fails');
        $this->assertSame([503, 200], [$server->internal('/readyz')->status, $server->internal('/healthz')->status]);
        $this->assertResponse(200, 'ok', $server->get());

        $this->waitUntil(function () use ($server) {
            $server->signal(SIGINT);
            return !$server->process->isRunning();
        }, 'a second Ctrl-C to end the delay');
    }

    public function testTheDrainDelayEndsByItself(): void
    {
        $server = $this->worker('', env: ['DRAIN_DELAY_SECONDS' => 1]);
        $server->expectLog('Serving on while readiness fails')->expectLog('All connections drained');
        $this->assertSame(0, $server->stop()->exitCode);
    }

    public function testThereIsNoDrainDelayBeforeTheFirstBoot(): void
    {
        $server = $this->launch(Script::worker('', boot: 'gate();'), env: ['DRAIN_DELAY_SECONDS' => 600]);
        $server->gate()->waitForArrival();
        $this->assertSame(0, $server->stop()->exitCode);
    }

    /** The kernel drops any signal for which the first process has no handler. */
    public function testAsPidOneItTakesSignals(): void
    {
        $unshare = ['unshare', '--pid', '--fork', '--mount-proc', '--kill-child'];
        $this->skipUnless(Process::run([...$unshare, 'true'])->exitCode === 0, 'Needs the right to make a PID namespace');
        foreach ([SIGTERM, SIGINT, SIGQUIT] as $signal) {
            $server = $this->launch(Script::worker('gate(); echo "finished";'), wrapper: $unshare);
            $address = $server->waitForLog('~^Server listening~')->fields['addr'];
            [$yoke] = Proc::children($server->pid);
            $this->assertStringEndsWith("\t1", Proc::status($yoke, 'NSpid'));
            posix_kill($yoke, SIGHUP);
            $server->waitForLog('Reload complete');

            $client = $server->connect($address)->sendRequest('GET');
            $server->gate()->waitForArrival();
            posix_kill($yoke, $signal);
            $server->waitForLog('Draining in-flight connections');
            $server->gate()->open();
            $this->assertResponse(200, 'finished', $client->read());
            $client->close();
            $this->assertSame(0, $server->waitForExit()->exitCode);
        }
    }
}
