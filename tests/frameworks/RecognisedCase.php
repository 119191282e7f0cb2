<?php

namespace Yoke\Tests;

require_once __DIR__ . '/FrameworkCase.php';

/** What holds besides for the frameworks that `yoke serve` recognises. */
abstract class RecognisedCase extends FrameworkCase
{
    /** A file that every boot runs. */
    protected const BOOT_FILE = '';

    public function testIsFoundFromItsFolderFromPublicAndByName(): void
    {
        $here = self::argumentsOf(Manual::example('docs/frameworks.md', 'yoke serve --listen :8080'));
        $named = self::argumentsOf(Manual::example('docs/frameworks.md', '/srv/shop')->with(['/srv/shop/current' => 'app']));
        $script = Build::adapters() . '/workers/' . static::NAME . '.php';
        foreach ([[$here, ''], [$here, '/public'], [$named, '/..'], [[$script], '']] as [$arguments, $folder]) {
            $server = $this->serve(arguments: $arguments, folder: $folder);

            $found = $server->waitForLog('Found a ' . ucfirst(static::NAME) . ' application');
            $this->assertSame(self::$application, $found->fields['path']);
            $this->assertSame(self::$application . '/public', $server->get('/facts')->json()['directory']);
        }
    }

    public function testRequestsLookAsUnderFpm(): void
    {
        $server = $this->serve();

        foreach (['/facts', '/index.php/facts', '/facts'] as $target) {
            $facts = $server->get($target)->json();
            $this->assertSame([$target, 'from .env'], [$facts['link'], $facts['greeting']]);
        }
        $this->assertSame('real', $this->serve(['GREETING' => 'real'])->get('/facts')->json()['greeting']);
    }

    public function testWithoutWorkerModeEachRequestBootsIt(): void
    {
        $server = $this->serve(arguments: self::argumentsOf(Manual::example('docs/frameworks.md', '--worker-mode')));

        $this->assertSame('classic', $server->waitForLog('Found a')->fields['mode']);
        $this->assertApart($server, $this->logIn($server));
    }

    public function testDebugModeSaysHowToSeeEdits(): void
    {
        $this->serve(static::DEBUG)->waitForLog('is in debug mode');
        $this->assertSame([], $this->serve()->logs('is in debug mode'));
    }

    public function testAFatalErrorReachesTheFrameworksLogAndPage(): void
    {
        $server = $this->serve()->expectLog('Cannot redeclare')->allowLog('Worker scheduled for recycling')->allowStderr('');

        $response = $server->get('/end/fatal');

        $this->assertSame(500, $response->status);
        $this->assertStringContainsString('<html', $response->body);
        $this->waitUntil(fn () => str_contains($server->process->stderr(), 'Cannot redeclare'), 'the error in the log');
    }

    public function testNamingTheFrontControllerAsTheScriptIsExplained(): void
    {
        $result = $this->start(arguments: ['public/index.php'])->allowLog('')->allowStderr('')->waitForExit();

        $this->assertSame(1, $result->exitCode);
        $this->assertStringContainsString("name the application's folder", $result->output());
    }

    public function testAFailedBootNamesItsCause(): void
    {
        $this->edit(static::BOOT_FILE, "<?php\n", "<?php throw new Exception('No boot today');", function () {
            $result = $this->start()->allowLog('')->allowStderr('')->waitForExit();

            $this->assertSame(1, $result->exitCode);
            $this->assertStringContainsString('No boot today', $result->logs('', 'ERROR')[array_key_last($result->logs('', 'ERROR'))]->text());
            $this->assertStringNotContainsString('<html', $result->output());
        });
    }
}
