<?php

namespace Yoke\Tests;

require_once __DIR__ . '/InstallCase.php';

/** Two instances behind packaging/haproxy/haproxy.cfg, with their sessions in Redis. */
final class ClusterTest extends InstallCase
{
    /** The count would show a request that ran twice, and a write that was lost. */
    private const HANDLER = <<<'PHP'
        session_start();
        if (isset($_POST['login'])) {
            $_SESSION = ['user' => $_POST['login'], 'visits' => 0];
        }
        usleep(2000);
        echo $_SESSION['user'], ' ', ++$_SESSION['visits'], ' ', getenv('NAME');
        PHP;

    private array $ports;
    private string $redis;

    public function testRestartsInTurnLoseNoRequestAndNoLogin(): void
    {
        $this->redis = $this->redis();
        $this->ports = [[$this->reservePort(), $this->reservePort()], [$this->reservePort(), $this->reservePort()]];
        $instances = [$this->instance(0, 'old-0'), $this->instance(1, 'old-1')];
        $stop = (new Folder())->path . '/stop';
        $address = "127.0.0.1:{$this->reservePort()}";
        $haproxy = $this->haproxy($address);
        $load = $this->spawn([PHP_BINARY, __DIR__ . '/fixtures/visitors.php', "http://$address/", $stop]);
        $awaitTraffic = function (string $name) use ($load) {
            $this->waitUntil(fn () => !$load->isRunning() || str_contains($load->stdout(), "$name\n"), "requests on $name", 60);
            $this->assertTrue($load->isRunning(), $load->stderr());
        };

        array_map($awaitTraffic, ['old-0', 'old-1']);
        foreach ($instances as $index => $instance) {
            $instance->stop();
            $this->instance($index, "new-$index");
            $awaitTraffic("new-$index");
        }
        touch($stop);
        $result = $load->wait();
        $this->assertSame([0, ''], [$result->exitCode, $result->stderr]);
        $haproxy->kill();
    }

    private function instance(int $index, string $name): Server
    {
        [$public, $internal] = $this->ports[$index];
        $settings = Manual::example('docs/cluster.md', 'DRAIN_DELAY_SECONDS')
            ->with(['0.0.0.0:9090' => "127.0.0.1:$internal", '10.0.0.5' => '127.0.0.1'])->env();
        preg_match('/^```ini\n(.*?)^```/ms', Manual::pages()['docs/cluster.md'], $block);
        return $this->worker(
            self::HANDLER,
            env: $settings + ['NAME' => $name, 'LISTEN_ADDR' => "127.0.0.1:$public", 'PHP_WORKERS' => 4],
            ini: ['session.save_path' => "\"unix://$this->redis\""] + parse_ini_string($block[1]),
        );
    }

    private function haproxy(string $address): Process
    {
        $config = strtr(file_get_contents(self::packaged('haproxy/haproxy.cfg')), [
            'bind :80' => "bind $address",
            '192.0.2.1:80 port 9090' => vsprintf('127.0.0.1:%d port %d', $this->ports[0]),
            '192.0.2.2:80 port 9090' => vsprintf('127.0.0.1:%d port %d', $this->ports[1]),
        ]);
        $this->assertSame(3, preg_match_all('/^ *(bind|server \w+) /m', $config));
        $this->assertSame(3, preg_match_all('/^ *(bind|server \w+) 127\.0\.0\.1:/m', $config));
        $haproxy = $this->spawn(['haproxy', '-db', '-n', 100, '-f', (new Folder())->write('haproxy.cfg', $config)]);
        $this->waitUntil(fn () => !$haproxy->isRunning() || Client::canConnect($address), 'HAProxy to listen');
        $this->assertTrue($haproxy->isRunning(), $haproxy->stderr());
        return $haproxy;
    }
}
