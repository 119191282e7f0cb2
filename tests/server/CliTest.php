<?php

namespace Yoke\Tests;

/** The command line itself. */
final class CliTest extends ServerTestCase
{
    public function testServeWithAScriptAndFlagsNeedsNoVariables(): void
    {
        $server = $this->worker(
            'echo $_SERVER["DOCUMENT_ROOT"], " ", $_SERVER["SCRIPT_FILENAME"];',
            env: array_fill_keys(['WORKER_MODE_ENABLED', 'ENTRY_FILE', 'DOCUMENT_ROOT', 'LISTEN_ADDR', 'PHP_WORKERS'], null),
            args: ['serve', 'worker.php', '--listen', '127.0.0.1:0', '--workers=2'],
        );
        $this->assertResponse(200, "$server->dir/public $server->dir/worker.php", $server->get());
        $this->assertSame(2, $server->metric('oxphp_workers_current'));
        $this->assertFalse($server->internal('/config')->json()['entry_only']);
    }

    public function testAScriptWithNoPublicFolderBesideItHasNoRoot(): void
    {
        $server = $this->server(
            '',
            env: ['DOCUMENT_ROOT' => null],
            files: ['app/main.php' => '<?php oxphp_worker(fn () => print $_SERVER["DOCUMENT_ROOT"]);'],
            args: ['serve', 'app/main.php'],
        );
        $this->assertResponse(200, "$server->dir/app", $server->get());
        $this->assertTrue($server->internal('/config')->json()['entry_only']);
    }

    public function testVersionNamesPhpAndTheWorkerModel(): void
    {
        $result = $this->yoke(['--version']);
        $model = $this->enginePhp()->zts ? 'threads' : 'processes';
        $this->assertSame(0, $result->exitCode);
        $this->assertMatchesRegularExpression('/^yoke \d+\.\d+\.\d+\S*\n/', $result->stdout);
        $this->assertStringEndsWith("\nPHP {$this->enginePhp()->version}, workers as $model\n", $result->stdout);
    }

    public function testVersionSaysSoWhenThereIsNoEngine(): void
    {
        $missing = (new Folder())->path . '/engine';
        $result = $this->yoke(['-v'], ['PHP_ENGINE' => $missing]);
        $this->assertSame(1, $result->exitCode);
        $this->assertStringStartsWith('yoke ', $result->stdout);
        $this->assertStringContainsString("Cannot run the engine \"$missing\": No such file", $result->stderr);
    }

    public function testHelpHasEverySettingOfTheManual(): void
    {
        $help = $this->yoke(['--help'], ['PHP_WORKERS' => 'nonsense']);
        $this->assertSame([0, ''], [$help->exitCode, $help->stderr]);
        preg_match_all('/^\| `(\w+)`<br>`(\S+)`/m', $this->yoke(['config', '--manual'])->stdout, $rows, PREG_SET_ORDER);
        $this->assertGreaterThan(30, count($rows));
        foreach ($rows as [, $variable, $flag]) {
            $this->assertMatchesRegularExpression("/^  $flag \\S+  \\($variable\\)$/m", $help->stdout);
        }
        foreach ([['-h'], ['help'], ['config'], ['serve', '--bogus', '--help']] as $args) {
            $this->assertSame($help->stdout, $this->yoke($args)->stdout);
        }
    }

    public function testBadArgumentsExitWithTwo(): void
    {
        $cases = [
            '"--wrokers" is not an option' => ['serve', '--wrokers', '4'],
            '"--listen" needs a value' => ['--listen'],
            '"worker.php" is not a command' => ['worker.php'],
            '"b.php" is a second script' => ['serve', 'a.php', 'b.php'],
            '"now" is not an option' => ['reload', 'now', '--control-socket', (new Folder())->path . '/none'],
        ];
        foreach ($cases as $message => $args) {
            $result = $this->yoke($args);
            $this->assertSame([2, ''], [$result->exitCode, $result->stdout], $message);
            $this->assertStringStartsWith("yoke: $message", $result->stderr);
        }
    }
}
