<?php

namespace Yoke\Tests;

/** --watch. */
final class WatchTest extends ServerTestCase
{
    private const WATCH = ['--watch'];

    public function testAChangeToCodeATemplateOrConfigurationReloads(): void
    {
        $names = ['src/Cache/Pool.php', 'templates/page.html.twig', 'config/packages/app.yaml', 'config/app.json', '.env'];
        $server = $this->worker(
            'echo $seen;',
            boot: '$seen = implode(array_map("file_get_contents", ' . var_export($names, true) . '));',
            files: array_fill_keys($names, ''),
            args: self::WATCH,
        );
        foreach ($names as $index => $name) {
            file_put_contents("$server->dir/$name", 'x');
            $this->waitForBody($server, str_repeat('x', $index + 1));
        }
    }

    public function testFoldersThatComeAndGoAreFollowed(): void
    {
        $server = $this->worker('echo $seen;', boot: '$seen = @file_get_contents("a/b/c.php") ?: "none";', args: self::WATCH);
        foreach (['created', 'edited'] as $text) {
            $server->folder->write('a/b/c.php', $text);
            $this->waitForBody($server, $text);
        }
        rename("$server->dir/a", "$server->dir/.away");
        $this->waitForBody($server, 'none');
        rename("$server->dir/.away", "$server->dir/a");
        $this->waitForBody($server, 'edited');
        $server->folder->write('a/b/c.php', 'edited again');
        $this->waitForBody($server, 'edited again');
    }

    public function testAnEntryFileInPublicWatchesTheWholeApplication(): void
    {
        $server = $this->worker(
            'echo "old";',
            env: ['ENTRY_FILE' => '{dir}/public/index.php'],
            files: ['public/index.php' => '<?php require __DIR__ . "/../worker.php";'],
            args: self::WATCH,
        );
        $server->folder->write('worker.php', Script::worker('echo "new";'));
        $this->waitForBody($server, 'new');
    }

    public function testWhatTheApplicationWritesStartsNoReload(): void
    {
        $written = [
            'var/cache/Container.php', 'storage/views/a.php', 'bootstrap/cache/services.php', 'logs/a.php', 'sessions/a.php',
            'node_modules/a/b.php', '.git/a.php', '.#worker.php', 'worker.php~', 'data/a.json', 'data/a.sqlite', 'a.log',
        ];
        $server = $this->worker('', files: array_fill_keys(array_slice($written, 0, 2), ''), args: self::WATCH);
        array_map(fn ($name) => $server->folder->write($name, 'changed'), $written);
        // Events come in order, so this one is reported only if none before it was.
        $server->folder->write('last.php', '');
        $this->assertSame("$server->dir/last.php", $server->waitForLog('File changed')->fields['path']);
    }

    public function testABootstrapThatRewritesAWatchedFileDoesNotReloadForever(): void
    {
        $server = $this->worker('echo "served";', boot: 'file_put_contents("generated.php", ""); usleep(20000);', args: self::WATCH);
        $this->assertSame("$server->dir/generated.php", $server->waitForLog('changes during every boot', 'WARN')->fields['path']);
        $server->expectLog('Reload complete', times: 2)->waitForLog('Reload complete', count: 2);
        $this->assertResponse(200, 'served', $server->get());
    }

    public function testABootErrorIsShownUntilItIsFixed(): void
    {
        $server = $this->worker('echo "first";', args: self::WATCH)->allowLog('failed to boot', 'ERROR');
        $server->folder->write('worker.php', '<?php this is not PHP');
        $this->waitUntil(fn () => $server->get()->status === 500);
        $this->assertStringContainsString('syntax error', $server->get()->body);
        $server->folder->write('worker.php', Script::worker('echo "fixed";'));
        $this->waitForBody($server, 'fixed');
    }

    public function testABootErrorAtStartUpIsShownUntilItIsFixed(): void
    {
        $server = $this->launch('<?php throw new Exception("no database");', args: self::WATCH);
        $client = $server->connect($server->waitForLog('~^Server listening~')->fields['addr']);
        $response = $client->get();
        $this->assertSame(500, $response->status);
        $this->assertStringContainsString('no database', $response->body);
        $this->assertSame(503, $server->internal('/readyz')->status);
        $this->assertSame(1, $server->metric('oxphp_admission_refused_total', ['reason' => 'pool_unavailable']));
        $server->expectLog('failed to boot', 'ERROR', times: 1)->folder->write('worker.php', Script::worker('echo "fixed";'));
        $this->waitUntil(fn () => $client->get()->body === 'fixed');
        $this->assertCount(1, $server->logs('~^Server listening~'));
    }

    public function testAChangeCuresABootThatHangs(): void
    {
        $server = $this->worker('echo "first";', args: self::WATCH);
        $server->folder->write('worker.php', Script::worker('', 'gate("never");'));
        $server->gate('never')->waitForArrival();
        $server->folder->write('worker.php', Script::worker('echo "fixed";'));
        $this->waitForBody($server, 'fixed');
    }

    private function waitForBody(Server $server, string $body): void
    {
        $this->waitUntil(fn () => $server->get()->body === $body, "the body '$body'");
    }
}
